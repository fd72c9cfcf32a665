// Package version tells which build this is.
package version

import "runtime/debug"

// stamped is set by the Makefile.
var stamped string

// String returns the version that the Makefile or go install gave the binary.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "unknown"
}
