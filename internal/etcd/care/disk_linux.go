package care

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// freeBytes returns how much of the folder's disk anyone may still use.
func freeBytes(folder string) (_ int64, isKnown bool) {
	var disk unix.Statfs_t
	err := unix.Statfs(folder, &disk)
	return int64(disk.Bavail) * disk.Bsize, err == nil && disk.Blocks > 0
}

// syncFolder makes a rename outlast a power cut.
func syncFolder(folder string) error {
	opened, err := os.Open(folder) //nolint:gosec // It is the user's own choice.
	if err != nil {
		return err
	}
	defer opened.Close()
	return opened.Sync()
}

// tryLock reports whether no other process has locked the file. The lock lasts until the file is closed.
func tryLock(file *os.File) bool {
	return !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}
