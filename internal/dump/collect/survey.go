package collect

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth-hpc/berth/internal/cgroup"
	"github.com/berth-hpc/berth/internal/dump/redact"
	"github.com/berth-hpc/berth/internal/owner"
	"github.com/berth-hpc/berth/internal/proc"
	"github.com/berth-hpc/berth/internal/scratch"
)

const latestSession = "session_latest"

// A node is what a dump is about on this machine. It does not change once surveyed.
type node struct {
	Request
	// env is the raylet's if there is one, since that is what Ray's workers get.
	env    []string
	cgroup cgroup.Group
	// folder is berth's own for the cluster, and session is Ray's. Either may be empty.
	folder  scratch.Folder
	session string
	// sessionFailure says why the session that the user named is not there.
	sessionFailure error
	others         []string
	processes      []process
	secrets        *redact.Secrets
}

func survey(request Request, env []string) *node {
	n := &node{Request: request, env: env}
	n.cgroup, _ = cgroup.Own() // the zero Group says that it has no figures
	// A job's cgroup lists its processes, which spares a look at all the node's.
	own := sync.OnceValue(ownProcesses)
	jobs, confined := n.confinedProcesses()
	if n.InJob && !confined {
		jobs = withDescendants(own(), func(p process) bool { return p.PID == os.Getpid() })
	}
	n.findSession(own, jobs)
	n.processes = jobs
	if !confined {
		n.processes = withDescendants(own(), func(p process) bool {
			return p.serves(n.session) || slices.ContainsFunc(jobs, func(other process) bool { return other.PID == p.PID })
		})
	}
	envs := [][]string{env}
	for _, p := range n.processes {
		variables, _ := p.proc.Environ()
		if envs = append(envs, variables); p.Comm == "raylet" && len(variables) > 0 {
			n.env = variables
		}
	}
	n.secrets = KnownSecrets(envs...)
	for _, p := range n.processes {
		n.secrets.Learn(p.args)
	}
	return n
}

// confinedProcesses lists the job's processes, if a cgroup holds them.
func (n *node) confinedProcesses() (processes []process, confined bool) {
	if !n.InJob || n.cgroup.Scope() != cgroup.Job {
		return nil, false
	}
	pids, err := n.cgroup.PIDs()
	return ownAmong(pids), err == nil
}

// KnownSecrets learns from environments, and from all of this user's Ray token files on this machine.
func KnownSecrets(envs ...[]string) *redact.Secrets {
	secrets := new(redact.Secrets)
	var files []string
	for _, folder := range scratch.List() {
		files = append(files, filepath.Join(folder.Path, scratch.TokenFile))
	}
	for _, env := range envs {
		secrets.Learn(env)
		files = append(files, proc.Getenv(env, "RAY_AUTH_TOKEN_PATH"), filepath.Join(proc.Getenv(env, "HOME"), ".ray", "auth_token"))
	}
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() <= redact.Reach {
			token, _ := os.ReadFile(file)
			secrets.Add(string(token))
		}
	}
	return secrets
}

// findSession takes the user's word, or the job's own cluster, or else the newest that it may.
func (n *node) findSession(own func() []process, jobs []process) {
	folders := scratch.List()
	sessionOf := func(folder scratch.Folder) string {
		return resolve(filepath.Join(folder.Path, scratch.RayDir, latestSession))
	}
	index := slices.IndexFunc(folders, func(folder scratch.Folder) bool { return folder.Run == n.Run })
	switch {
	case n.SessionDir != "":
		n.session, n.sessionFailure = n.namedSession()
	case index >= 0:
		n.folder, n.session = folders[index], sessionOf(folders[index])
		return
	case n.OnlyRun:
		n.chooseNewest(sessionsOf(jobs))
	default:
		candidates := sessionsOf(own())
		for _, folder := range folders {
			candidates = append(candidates, sessionOf(folder))
		}
		n.chooseNewest(candidates)
	}
	// A Ray that has crashed leaves only its folder. One that still runs, and was not found, is another job's.
	if n.session == "" && n.SessionDir == "" {
		temp := cmp.Or(proc.Getenv(n.env, "RAY_TMPDIR"), proc.Getenv(n.env, "TMPDIR"), "/tmp")
		left := resolve(filepath.Join(temp, "ray", latestSession))
		info, err := os.Stat(left)
		if err == nil && owner.IsUser(info) && !info.ModTime().Before(n.JobStart) && !slices.Contains(sessionsOf(own()), left) {
			n.session = left
		}
	}
	for _, folder := range folders {
		if n.session != "" && sessionOf(folder) == n.session {
			n.folder = folder
		}
	}
}

func (n *node) namedSession() (string, error) {
	dir := n.SessionDir
	if below, found := strings.CutPrefix(dir, "~/"); found {
		dir = filepath.Join(proc.Getenv(n.env, "HOME"), below)
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(n.Caller.Dir, dir)
	}
	// People name the temp folder, the session, or its logs.
	for _, candidate := range []string{filepath.Join(dir, latestSession), dir, strings.TrimSuffix(filepath.Clean(dir), "/"+LogsDir)} {
		if _, err := os.Lstat(filepath.Join(candidate, LogsDir)); err == nil {
			return resolve(candidate), nil
		}
	}
	return "", fmt.Errorf("--session-dir: there is no folder %s", filepath.Join(dir, LogsDir))
}

// chooseNewest relies on Ray naming a session by its start.
func (n *node) chooseNewest(sessions []string) {
	sessions = slices.DeleteFunc(sessions, func(session string) bool { return session == "" })
	slices.SortFunc(sessions, func(a, b string) int { return cmp.Compare(filepath.Base(b), filepath.Base(a)) })
	if sessions = slices.Compact(sessions); len(sessions) > 0 {
		n.session, n.others = sessions[0], sessions[1:]
	}
}

// resolve is empty for a path that does not exist.
func resolve(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}
