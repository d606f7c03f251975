// Package owner tells whose a file is.
package owner

import (
	"io/fs"
	"os"
	"syscall"
)

// IsUser reports whether a file is this user's.
func IsUser(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() }
