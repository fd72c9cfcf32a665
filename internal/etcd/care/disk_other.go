//go:build !linux

package care

import "os"

// Another system is an administrator's own machine, whose disk is not etcd's.

func freeBytes(string) (_ int64, isKnown bool) { return 0, false }

func syncFolder(string) error { return nil }

func tryLock(*os.File) bool { return true }
