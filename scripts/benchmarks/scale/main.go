// Command scale times berth's commands against many real agents on this machine, with no scheduler.
//
//	scripts/build bin && go run ./scripts/benchmarks/scale bin 250 500 1000 2000
//
// It prints a Markdown table, and fails if a command does. Run it as root. As on the test cluster, the Python that a
// dump asks for its packages is that of LAB_RAY.
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/remote"
	"github.com/berth-hpc/berth/internal/state"
	"github.com/berth-hpc/berth/scheduler"
)

var (
	commands = []string{"berth-nodes exec hostname", "berth-usage show --json", "berth-dump cluster -o dump.tar.gz"}
	// openFileLimits are hard limits, which Go cannot raise.
	openFileLimits = []string{"hard", "128"}
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: scale FOLDER_OF_BINARIES AGENTS...")
	}
	bin, err := filepath.Abs(os.Args[1])
	fmt.Println("| Command | Agents | Open files | Seconds | Client's CPU seconds | Client's peak MB |\n|---|--:|--:|--:|--:|--:|")
	for _, operand := range os.Args[2:] {
		count, bad := strconv.Atoi(operand)
		if bad != nil || count < 1 {
			log.Fatalf("%q is not a number of agents", operand)
		}
		err = errors.Join(err, measureAt(bin, count))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func measureAt(bin string, count int) error {
	dir, err := os.MkdirTemp("", "berth-scale-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	job, err := scheduler.Local{}.Current()
	if err != nil {
		return err
	}
	public, private, _ := ed25519.GenerateKey(nil)
	key, _ := ssh.NewPublicKey(public)
	roster := remote.Roster{Run: job.Run, Key: private.Seed()}
	for i := range count {
		hello, stop, err := startAgent(bin, key)
		if err != nil {
			return fmt.Errorf("start agent %d: %w", i+1, err)
		}
		defer stop()
		share := job.Nodes[0]
		share.Name, roster.Version = fmt.Sprintf("n%04d", i+1), hello.Version
		member := remote.Member{Node: share, Endpoint: hello.Endpoint}
		hangUp, err := hold(roster, member)
		if err != nil {
			return fmt.Errorf("connect to agent %d: %w", i+1, err)
		}
		defer hangUp()
		roster.Members = append(roster.Members, member)
	}
	if err := fleet.Publish(remote.Publication{Roster: roster, Folder: state.Jobs(filepath.Join(dir, "jobs")), Generation: 1}); err != nil {
		return err
	}
	for _, command := range commands {
		for _, limit := range openFileLimits {
			err = errors.Join(err, measure(bin, dir, command, limit, count))
		}
	}
	return err
}

func startAgent(bin string, key ssh.PublicKey) (hello remote.Hello, stop func(), err error) {
	// Each has a process table of its own, as on a node. Otherwise each would sample all the others.
	agent := exec.CommandContext(context.Background(),
		"sh", "-c", `mount -nt proc proc /proc && exec "$0" serve local`, filepath.Join(bin, "berth-agent"))
	agent.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	// The pipe holds the agent until there is a connection.
	stdin, _ := agent.StdinPipe()
	stdout, _ := agent.StdoutPipe()
	if err := agent.Start(); err != nil {
		return hello, nil, err
	}
	stop = func() { _, _ = agent.Process.Kill(), agent.Wait() }
	if err := json.NewEncoder(stdin).Encode(remote.Greeting{ClientKey: key.Marshal()}); err != nil {
		return hello, nil, err
	}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if encoded, ok := strings.CutPrefix(lines.Text(), remote.HelloPrefix); ok {
			return hello, stop, json.Unmarshal([]byte(encoded), &hello)
		}
	}
	return hello, nil, io.ErrUnexpectedEOF
}

// hold keeps an agent up with a connection, as a job's head does, so that it ends if this program is killed.
func hold(roster remote.Roster, member remote.Member) (hangUp func(), err error) {
	roster.Members = []remote.Member{member}
	f := fleet.FromRosters(scheduler.Local{}, roster)
	_, err = f.Nodes[0].Connect(context.Background())
	return f.Close, err
}

// measure goes through GNU time, because a child's peak memory begins at that of the process which started it.
func measure(bin, dir, command, limit string, count int) error {
	var stderr bytes.Buffer
	client := exec.CommandContext(context.Background(), "bash", "-c",
		fmt.Sprintf("rm -f dump.tar.gz; ulimit -n %s && exec /usr/bin/time -o used -f '%%U %%S %%M' %s", limit, command))
	client.Dir, client.Stderr = dir, &stderr
	path := bin + ":" + cmp.Or(os.Getenv("LAB_RAY"), "/opt/berth-test/ray") + "/bin:" + os.Getenv("PATH")
	client.Env = append(os.Environ(), "PATH="+path, "BERTH_STATE_DIR="+dir, "BERTH_SCHEDULER=local")
	start := time.Now()
	if err := client.Run(); err != nil {
		return fmt.Errorf("%s on %d agents, open files %s: %w\n%.2000s", command, count, limit, err, &stderr)
	}
	elapsed := time.Since(start)
	var user, system, peakKB float64
	used, _ := os.ReadFile(filepath.Join(dir, "used"))
	if _, err := fmt.Sscan(string(used), &user, &system, &peakKB); err != nil {
		return err
	}
	fmt.Printf("| `%s` | %d | %s | %.2f | %.2f | %.0f |\n", command, count, strings.Replace(limit, "hard", "all", 1), elapsed.Seconds(), user+system, peakKB/1024)
	return nil
}
