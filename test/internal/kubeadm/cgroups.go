package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

const cgroupRoot = "/sys/fs/cgroup"

func cgroupV2() bool {
	_, err := os.Stat(filepath.Join(cgroupRoot, "cgroup.controllers"))
	return err == nil
}

// hierarchy is one tree of a machine with cgroup v1.
type hierarchy struct {
	folder        string // Such as "cpu,cpuacct".
	kind, options string // As mounted.
	current       string // This process's place in it.
}

// v1Hierarchies includes the two in which systemd keeps track of processes, so that a node's stays out of the machine's.
func v1Hierarchies() ([]hierarchy, error) {
	data, err := os.ReadFile("/proc/self/cgroup")
	var all []hierarchy
	for line := range strings.Lines(string(data)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		h := hierarchy{folder: fields[1], kind: "cgroup", options: fields[1], current: fields[2]}
		if name, isNamed := strings.CutPrefix(h.options, "name="); isNamed {
			h.folder, h.options = name, "none,"+h.options
		} else if h.options == "" {
			h.folder, h.kind = "unified", "cgroup2"
		}
		if _, err := os.Stat(filepath.Join(cgroupRoot, h.folder)); err == nil {
			all = append(all, h)
		}
	}
	return all, err
}

// labCgroups returns the cgroups of a whole lab. Under v1 they hang below the caller's. Under v2 a cgroup that
// has processes cannot hand controllers down, so there is one at the top.
func labCgroups(dir string) ([]string, error) {
	if cgroupV2() {
		return []string{filepath.Join(cgroupRoot, filepath.Base(dir))}, nil
	}
	hierarchies, err := v1Hierarchies()
	var groups []string
	for _, h := range hierarchies {
		groups = append(groups, filepath.Join(cgroupRoot, h.folder, h.current, filepath.Base(dir)))
	}
	return groups, err
}

// makeLabCgroups must return before any node boots: a v1 cpuset made below a half-made one gets no CPUs.
func makeLabCgroups(dir string) error {
	groups, err := labCgroups(dir)
	errs := []error{err}
	for _, lab := range groups {
		if errs = append(errs, makeCgroup(lab)); cgroupV2() {
			errs = append(errs, delegate(lab))
		}
	}
	return errors.Join(errs...)
}

// moveToCgroup moves a process into a new cgroup of the lab. Each boot gets its own, as a machine starts with none.
func moveToCgroup(dir, name string, pid int) error {
	groups, err := labCgroups(dir)
	errs := []error{err}
	for _, lab := range groups {
		node := filepath.Join(lab, name)
		errs = append(errs, makeCgroup(node), writeFile(filepath.Join(node, "cgroup.procs"), strconv.Itoa(pid)))
	}
	return errors.Join(errs...)
}

func makeCgroup(path string) error {
	if err := os.Mkdir(path, 0o750); err != nil || cgroupV2() {
		return err
	}
	// A v1 cpuset takes no process until it has CPUs and memory.
	for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
		if value, err := os.ReadFile(filepath.Join(path, "..", file)); err == nil {
			if err := writeFile(filepath.Join(path, file), string(value)); err != nil {
				return err
			}
		}
	}
	return nil
}

// delegate hands all of a v2 cgroup's controllers to its children.
func delegate(group string) error {
	data, err := os.ReadFile(filepath.Join(group, "cgroup.controllers"))
	if err != nil {
		return err
	}
	controllers := strings.Fields(string(data))
	for _, needed := range []string{"cpu", "cpuset", "memory", "pids"} {
		if !slices.Contains(controllers, needed) {
			return fmt.Errorf("the kubelet needs the %s controller, which %s/cgroup.subtree_control does not enable", needed, cgroupRoot)
		}
	}
	return writeFile(filepath.Join(group, "cgroup.subtree_control"), "+"+strings.Join(controllers, " +"))
}

// mountCgroups shows a node its own cgroups as the whole tree.
func mountCgroups(forSystemd bool) error {
	if cgroupV2() && forSystemd {
		return errors.Join(syscall.Unmount(cgroupRoot, syscall.MNT_DETACH), mount("cgroup2", cgroupRoot, "cgroup2", 0, ""))
	} else if cgroupV2() {
		// The node's first processes step aside, so that its top cgroup can hand controllers down.
		first := filepath.Join(cgroupRoot, "init")
		return errors.Join(
			syscall.Unmount(cgroupRoot, syscall.MNT_DETACH),
			mount("cgroup2", cgroupRoot, "cgroup2", 0, ""),
			makeCgroup(first),
			writeFile(filepath.Join(first, "cgroup.procs"), "1"),
			writeFile(filepath.Join(first, "cgroup.procs"), strconv.Itoa(os.Getpid())),
			delegate(cgroupRoot))
	}
	hierarchies, err := v1Hierarchies()
	errs := []error{err, syscall.Unmount(cgroupRoot, syscall.MNT_DETACH), mount("tmpfs", cgroupRoot, "tmpfs", 0, "")}
	for _, h := range hierarchies {
		isSystemds := h.folder == "systemd" || h.folder == "unified"
		if isSystemds && !forSystemd {
			continue
		}
		path := filepath.Join(cgroupRoot, h.folder)
		errs = append(errs, os.Mkdir(path, 0o750), mount(h.kind, path, h.kind, 0, h.options))
		if controllers := strings.Split(h.folder, ","); len(controllers) > 1 {
			for _, controller := range controllers {
				errs = append(errs, os.Symlink(h.folder, filepath.Join(cgroupRoot, controller)))
			}
		}
	}
	return errors.Join(errs...)
}

// removeCgroups retries, because the kernel takes a moment to empty them.
func removeCgroups(dir string) error {
	groups, err := labCgroups(dir)
	if err != nil {
		return err
	}
	return cluster.Poll(context.Background(), 30*time.Second, func() error {
		var all []string
		for _, group := range groups {
			_ = filepath.WalkDir(group, func(path string, entry fs.DirEntry, err error) error { // The callback never fails.
				if err == nil && entry.IsDir() {
					all = append(all, path)
				}
				return nil
			})
		}
		var errs []error
		for _, path := range slices.Backward(all) {
			errs = append(errs, os.Remove(path))
		}
		return errors.Join(errs...)
	})
}
