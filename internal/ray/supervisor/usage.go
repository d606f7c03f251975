package supervisor

import (
	"context"
	"path/filepath"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/resources"
	"github.com/berth-hpc/berth/internal/usage"
)

// measured samples the job's nodes during work, and then tells the user what they used. It has connections of its
// own, so that nothing it does can reach Ray's.
func (p *program) measured(work func() error) error {
	startsCluster := !isClosed(p.up)
	own := fleet.FromRosters(p.agent.Scheduler, p.rosters()...)
	defer own.Close()
	path := p.Record
	if path != "" && !filepath.IsAbs(path) {
		path = p.Dir + "/" + path
	}
	recorder, err := usage.Start(context.Background(), own.Nodes, usage.Options{Path: path, Ray: true, Logf: p.log.tellf})
	if err != nil {
		return err
	}
	err = work()
	summary, fileErr := recorder.Stop(usage.Known(exit.CodeOf(err, exit.Internal)))
	// A script that runs many short programs on a standing cluster wants their output alone.
	const worthASummary = 30
	if p.process != nil && (startsCluster || p.Record != "" || summary.Seconds >= worthASummary) {
		for _, line := range summary.Brief(resources.LeastMemory(!p.settings.NoDashboard)) {
			p.log.tellf("%s", line)
		}
	}
	if err == nil {
		return fileErr
	} else if fileErr != nil {
		p.log.tell(fileErr)
	}
	return err
}
