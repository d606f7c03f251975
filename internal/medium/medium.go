// Package medium tells what holds a filesystem's data.
package medium

import "golang.org/x/sys/unix"

// A Medium is a kind of storage.
type Medium int

// The media.
const (
	Network Medium = iota
	LocalDisk
	Memory
)

const zfsMagic = 0x2fc12fc1

// Of takes a filesystem that it does not know to be on the network.
func Of(filesystem unix.Statfs_t) Medium {
	switch filesystem.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.OVERLAYFS_SUPER_MAGIC, zfsMagic:
		return LocalDisk
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return Memory
	}
	return Network
}
