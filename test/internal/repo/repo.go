// Package repo finds and builds the programs that tests run.
package repo

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// root is the checkout that contains the working directory.
var root = sync.OnceValue(func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "binaries.sh")); err == nil {
			return dir
		}
	}
	panic("the working directory is not inside a checkout of planeguard")
})

// Path returns a path inside the checkout.
func Path(elements ...string) string {
	return filepath.Join(append([]string{root()}, elements...)...)
}

// KubeBin returns the folder of etcd and the Kubernetes programs, which it fetches on first use.
func KubeBin() (string, error) {
	return run(Path("hack", "binaries.sh"))
}

// KubeBinOf is KubeBin for a minor version such as 1.34, with the etcd of its kubeadm.
func KubeBinOf(minor string) (string, error) {
	return run("env", "KUBE_BIN=", "ETCD_VERSION=", "KUBE_VERSION="+minor, Path("hack", "binaries.sh"))
}

// Etcd returns the path of etcd at a minor version such as 3.5, which it builds on first use.
func Etcd(minor string) (string, error) {
	return run(Path("hack", "etcd.sh"), minor)
}

// Planeguard builds the planeguard binary and returns its path.
func Planeguard() (string, error) {
	_, err := run("make", "--silent", "build")
	return Path("bin", "planeguard"), err
}

// Releases are the commits that a cluster must be able to upgrade from. Add the commit of each new release here.
var Releases = []string{"ee133bc", "8bafad9"}

// Release returns the folder of a released commit's planeguard program and image.tar, which it builds on first use.
func Release(commit, image string) (string, error) {
	return run(Path("hack", "old-release.sh"), commit, image)
}

// Program returns the path of helm or prometheus, which it fetches on first use.
func Program(name string) (string, error) {
	return run(Path("hack", "program.sh"), name)
}

// ModuleDir returns the folder of a module that the one in the given folder of the checkout depends on.
func ModuleDir(dependent, module string) (string, error) {
	return run("go", "-C", dependent, "list", "-m", "-f", "{{.Dir}}", module)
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
