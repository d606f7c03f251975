package headnodes

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-hpc/berth/scheduler"
)

// These are the only names that the registry reads or deletes.
const (
	generationPrefix = "gen."         // gen.N
	queuePrefix      = "berth-queue." // berth-queue.JOB.RANDOM
	temporaryPrefix  = "berth-new."   // berth-new.JOB.RANDOM
	lockName         = "berth.lock"
)

func generationName(n uint64) string { return generationPrefix + strconv.FormatUint(n, 10) }

// A ticket is a file that one operation makes for itself, and that it leaves behind only if it is killed.
type ticket struct {
	name string
	job  scheduler.JobID
}

func newTicket(prefix string, job scheduler.JobID) ticket {
	return ticket{prefix + string(job) + "." + rand.Text()[:idLength], job}
}

func parseTicket(prefix, name string) (ticket, bool) {
	rest, ok := strings.CutPrefix(name, prefix)
	dot := len(rest) - idLength - 1
	if !ok || dot < 1 || rest[dot] != '.' || !IsName(rest) {
		return ticket{}, false
	}
	return ticket{name, scheduler.JobID(rest[:dot])}, true
}

// compare puts numeric job ids in the order of their values.
func (t ticket) compare(other ticket) int {
	return cmp.Or(len(t.job)-len(other.job), cmp.Compare(t.name, other.name))
}

// A listing is the registry's own files, from one reading of its folder.
type listing struct {
	generations []uint64 // lowest first
	queue       []ticket // first in line first
	temporary   []ticket
}

func parseListing(names []string) listing {
	var l listing
	for _, name := range names {
		if digits, ok := strings.CutPrefix(name, generationPrefix); ok {
			if n, err := strconv.ParseUint(digits, 10, 63); err == nil && digits[0] != '0' {
				l.generations = append(l.generations, n)
			}
		} else if t, ok := parseTicket(queuePrefix, name); ok {
			l.queue = append(l.queue, t)
		} else if t, ok := parseTicket(temporaryPrefix, name); ok {
			l.temporary = append(l.temporary, t)
		}
	}
	slices.Sort(l.generations)
	slices.SortFunc(l.queue, ticket.compare)
	return l
}

// highest is 0 in a registry that nobody has written yet.
func (l listing) highest() uint64 {
	if len(l.generations) == 0 {
		return 0
	}
	return l.generations[len(l.generations)-1]
}
