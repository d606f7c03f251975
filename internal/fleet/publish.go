package fleet

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-hpc/berth/internal/exit"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

// A dead roster is outdone by the next generation and not deleted first, so that of several commands which find
// it dead, one alone publishes.
const rosterPrefix = "agents."

// headStart is how long a published head may take to answer before the other nodes are tried too.
const headStart = directTime / 2

// lostRace is the exit code of remote.Lead when another roster was published first.
const lostRace = exit.TryAgain

func rosterFile(run scheduler.Run, generation int) state.File {
	return state.File{Run: run, Name: rosterPrefix + strconv.Itoa(generation)}
}

func generationOf(file state.File) int {
	number, isRoster := strings.CutPrefix(file.Name, rosterPrefix)
	generation, _ := strconv.Atoi(number)
	if !isRoster {
		return 0
	}
	return generation
}

// newest returns a job's latest roster file, or the zero File.
func newest(folder state.Jobs, cluster string, id scheduler.JobID) (latest state.File) {
	for _, file := range folder.List() {
		if file.Run.Cluster == cluster && file.Run.Job == id && generationOf(file) > generationOf(latest) {
			latest = file
		}
	}
	return latest
}

// Published reads a job's latest roster, whether or not its agents live.
func Published(folder state.Jobs, cluster string, id scheduler.JobID) (remote.Publication, bool) {
	for file := newest(folder, cluster, id); ; {
		p := remote.Publication{Folder: folder, Generation: generationOf(file)}
		content, err := folder.Read(file)
		if err == nil {
			return p, json.Unmarshal(content, &p.Roster) == nil && len(p.Roster.Key) == ed25519.SeedSize && len(p.Roster.Members) > 0
		}
		// It may just have been revised.
		if file = newest(folder, cluster, id); generationOf(file) <= p.Generation {
			return p, false
		}
	}
}

// Publish is the head's half of publishing.
func Publish(p remote.Publication) error {
	content, err := json.Marshal(p.Roster)
	if err != nil {
		return err
	}
	own := rosterFile(p.Roster.Run, p.Generation)
	// Agents that revise their own roster still need their other files.
	previous, _ := Published(p.Folder, own.Run.Cluster, own.Run.Job)
	revised := bytes.Equal(previous.Roster.Key, p.Roster.Key)
	if err := p.Folder.Create(own, content); errors.Is(err, fs.ErrExist) {
		return lostRace
	} else if err != nil {
		return err
	}
	// A slow publisher can make a generation again that later ones have deleted.
	if generationOf(newest(p.Folder, own.Run.Cluster, own.Run.Job)) > p.Generation {
		_ = os.Remove(p.Folder.Path(own))
		return lostRace
	}
	p.Folder.Remove(func(file state.File) bool {
		return file.Run == own.Run && file != own && generationOf(file) < p.Generation && (!revised || generationOf(file) > 0)
	})
	return nil
}

// Withdraw removes a run's files, the roster last, unless another roster has taken over.
func Withdraw(p remote.Publication) {
	own := rosterFile(p.Roster.Run, p.Generation)
	if newest(p.Folder, own.Run.Cluster, own.Run.Job) == own {
		p.Folder.Remove(func(file state.File) bool { return file.Run == own.Run && file != own })
	}
	_ = os.Remove(p.Folder.Path(own))
}

// find returns the job's published agents if they answer, and the generation of the newest roster either way.
func find(ctx context.Context, selection Selection, folder state.Jobs, cluster string, id scheduler.JobID) (*Fleet, int, error) {
	sched := selection.Scheduler
	file := newest(folder, cluster, id)
	generation := generationOf(file)
	if generation == 0 || isEarlierRun(ctx, sched, file.Run) {
		return nil, generation, nil
	}
	published, ok := Published(folder, cluster, id)
	if generation = max(generation, published.Generation); !ok {
		return nil, generation, nil
	}
	f := selection.fromRoster(published.Roster)
	f.stillPublished = func() bool { return generationOf(newest(folder, cluster, id)) == generation }
	if !f.answers(ctx) {
		f.Close()
		if ctx.Err() == nil && generationOf(newest(folder, cluster, id)) > generation {
			return find(ctx, selection, folder, cluster, id)
		}
		return nil, generation, context.Cause(ctx)
	}
	if err := checkVersion(published.Roster.Version); err != nil {
		f.Close()
		return nil, generation, err
	}
	return f, generation, nil
}

func (s Selection) fromRoster(roster remote.Roster) *Fleet {
	f := FromRosters(s.Scheduler, roster)
	f.route.outside, f.route.launchOptions = !slices.Contains(Names(f.all), s.Scheduler.NodeName()), s.LaunchOptions
	return f
}

// isEarlierRun spares a requeued job the wait for its last run's nodes, which may be down. The environment alone
// cannot say, because a job inherits the restart count of the job that submitted it.
func isEarlierRun(ctx context.Context, sched scheduler.Scheduler, run scheduler.Run) bool {
	if here, err := sched.Current(); err != nil || here.Job != run.Job || here.Restart == run.Restart {
		return false
	}
	job, err := sched.Describe(ctx, run.Job)
	return err == nil && job.Restart != run.Restart
}

// answers reports whether a published fleet lives. If its head is silent, the roster tells a head that has ended,
// and taken the others along, from one that has crashed or hangs.
func (f *Fleet) answers(ctx context.Context) bool {
	answered := make(chan bool, len(f.all))
	try := func(node *Node) {
		_, err := node.Connect(ctx)
		answered <- err == nil
	}
	go try(f.all[0])
	waiting := len(f.all)
	select {
	case ok := <-answered:
		if waiting--; ok {
			return true
		}
	case <-time.After(headStart):
	}
	if !f.stillPublished() {
		return false
	}
	for _, node := range f.all[1:] {
		go try(node)
	}
	for range waiting {
		if <-answered {
			return f.stillPublished()
		}
	}
	return false
}
