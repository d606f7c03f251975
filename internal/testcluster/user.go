package testcluster

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// A User is alice or bob, at work in a fresh folder of their home.
type User struct {
	cluster *Cluster
	Name    string
	// Dir is the folder's path inside the cluster.
	Dir string
}

// User gives the named user a new folder to work in.
func (c *Cluster) User(name string) *User {
	c.t.Helper()
	dir := c.Control("as", name, "mktemp", "-d", "/home/"+name+"/test-XXXXXX").OK().Stdout
	return &User{c, name, strings.TrimSpace(dir)}
}

// Run runs a bash script on the login node.
func (u *User) Run(script string) Result {
	u.cluster.t.Helper()
	return u.cluster.Control("as", u.Name, "env", "-C", u.Dir, "bash", "-c", script)
}

// Path is where the test itself finds a file of the user's folder.
func (u *User) Path(name string) string { return filepath.Join(u.cluster.Dir, u.Dir, name) }

// Write makes an executable file in the user's folder.
func (u *User) Write(name, content string) {
	u.cluster.t.Helper()
	quoted := shellescape.Quote(name)
	u.Run(`mkdir -p "$(dirname ` + quoted + `)" && install -m 755 /dev/null ` + quoted).OK()
	if err := os.WriteFile(u.Path(name), []byte(content), 0); err != nil {
		u.cluster.t.Fatal(err)
	}
}

// Copy puts a file of the checkout into the user's folder.
func (u *User) Copy(source string) {
	u.cluster.t.Helper()
	content, err := os.ReadFile(source)
	if err != nil {
		u.cluster.t.Fatal(err)
	}
	u.Write(filepath.Base(source), string(content))
}

// Read returns a file of the user's folder, or "" if there is none.
func (u *User) Read(name string) string {
	content, _ := os.ReadFile(u.Path(name))
	return string(content)
}

// A Job is a submitted batch job.
type Job struct {
	user *User
	ID   string
	what string
}

// Submit queues a bash script with sbatch's options, such as "-N2 --mem=2G".
func (u *User) Submit(options, script string) *Job {
	u.cluster.t.Helper()
	return u.Sbatch(options + " <<<" + shellescape.Quote("#!/bin/bash\n"+script))
}

// Sbatch runs sbatch with these arguments.
func (u *User) Sbatch(arguments string) *Job {
	u.cluster.t.Helper()
	return &Job{u, strings.TrimSpace(u.Run("sbatch --parsable --open-mode=append " + arguments).OK().Stdout), arguments}
}

// Log is what the job has printed so far.
func (j *Job) Log() string { return j.user.Read("slurm-" + j.ID + ".out") }

func (j *Job) queued() bool {
	return j.user.cluster.On("login", "squeue -ah -j "+j.ID+","+j.ID).OK().Stdout != ""
}

// Await waits until the job's log has this text.
func (j *Job) Await(text string) *Job {
	j.user.cluster.t.Helper()
	j.user.cluster.Eventually("job "+j.ID+" to print "+text, func() bool {
		return strings.Contains(j.Log(), text) || !j.queued()
	})
	if !strings.Contains(j.Log(), text) {
		j.user.cluster.t.Fatalf("%s\nended without printing %q:\n%s", j.what, text, j.Log())
	}
	return j
}

var exitCode = regexp.MustCompile(` ExitCode=(\d+):(\d+)`)

// Wait returns the script's exit code, or 128+N for signal N, and its log as Stdout.
func (j *Job) Wait() Result {
	c := j.user.cluster
	c.t.Helper()
	c.Eventually("job "+j.ID+" to end", func() bool { return !j.queued() })
	match := exitCode.FindStringSubmatch(c.On("login", "scontrol -a show job "+j.ID).OK().Stdout)
	code, _ := strconv.Atoi(match[1])
	if signal, _ := strconv.Atoi(match[2]); signal != 0 {
		code = 128 + signal
	}
	return Result{c.t, j.what, code, j.Log(), ""}
}
