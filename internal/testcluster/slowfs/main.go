// Command slowfs shows a folder as a network filesystem would: whatever the kernel has not cached takes a round
// trip, and any number of those can be under way at once. Benchmarks run it as root on each node.
//
//	slowfs [-latency TIME] SOURCE MOUNTPOINT
package main

import (
	"flag"
	"log"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

func main() {
	latency := flag.Duration("latency", 5*time.Millisecond, "the time of a round trip")
	flag.Parse()
	root, err := fs.NewLoopbackRoot(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	cache := 30 * time.Second // NFS keeps names and attributes for 3 to 60 s
	options := &fs.Options{EntryTimeout: &cache, AttrTimeout: &cache, NegativeTimeout: &cache, MountOptions: fuse.MountOptions{
		AllowOther: true, DirectMount: true, DisableXAttrs: true, MaxBackground: 128, Options: []string{"ro"},
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
	}}
	server, err := fuse.NewServer(slow{fs.NewNodeFS(root, options), *latency}, flag.Arg(1), &options.MountOptions)
	if err != nil {
		log.Fatal(err)
	}
	server.Serve()
}

type slow struct {
	fuse.RawFileSystem
	latency time.Duration
}

func (s slow) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	time.Sleep(s.latency)
	return s.RawFileSystem.Lookup(cancel, in, name, out)
}

func (s slow) GetAttr(cancel <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	time.Sleep(s.latency)
	return s.RawFileSystem.GetAttr(cancel, in, out)
}

func (s slow) Readlink(cancel <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	time.Sleep(s.latency)
	return s.RawFileSystem.Readlink(cancel, in)
}

// Open keeps the file's cached pages, as NFS does when the file has not changed.
func (s slow) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	time.Sleep(s.latency)
	status := s.RawFileSystem.Open(cancel, in, out)
	out.OpenFlags |= fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_NOFLUSH
	return status
}

func (s slow) Read(cancel <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	time.Sleep(s.latency)
	return s.RawFileSystem.Read(cancel, in, buffer)
}

func (s slow) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	time.Sleep(s.latency)
	return s.RawFileSystem.OpenDir(cancel, in, out)
}
