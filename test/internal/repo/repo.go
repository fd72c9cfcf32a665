// Package repo finds and builds the programs that tests run.
package repo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// Path returns a path inside the checkout.
func Path(elements ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", "..", ".."}, elements...)...)
}

// KubeBin returns the folder of etcd and the Kubernetes programs, which it fetches on first use.
func KubeBin() (string, error) {
	return run(Path("hack", "binaries.sh"))
}

// Planeguard builds the planeguard binary and returns its path.
func Planeguard() (string, error) {
	_, err := run("make", "--silent", "build")
	return Path("bin", "planeguard"), err
}

// ModuleDir returns the folder of a module that planeguard depends on.
func ModuleDir(module string) (string, error) {
	return run("go", "list", "-m", "-f", "{{.Dir}}", module)
}

func run(program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	command.Dir, command.Stderr = Path(), os.Stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w", command, err)
	}
	return strings.TrimSpace(string(out)), nil
}
