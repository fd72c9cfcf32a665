package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/planeguard/planeguard/test/internal/process"
)

const (
	systemdProgram = "/usr/lib/systemd/systemd"
	// containerName is what a node's systemd is told that it runs in. It then loads no modules, sets no clock, and at a
	// shutdown unmounts nothing and ends only its own processes.
	containerName = "planeguard-lab"
	// insideNode fails unless the systemd that a program would reach is a node's.
	insideNode = "grep -qsx " + containerName + " /run/systemd/container"
)

// startSystemd makes the machine's own systemd program the node's first process. It returns only on failure.
func (n *Node) startSystemd(services []service) error {
	if err := n.makeMachineReadOnly(); err != nil {
		return err
	}
	if err := errors.Join(mountDevices(), n.attachConsole(), n.installUnits(services), mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, "")); err != nil {
		return err
	}
	return syscall.Exec(systemdProgram, []string{systemdProgram, "--unit=multi-user.target"}, []string{"container=" + containerName})
}

// mountDevices hides the machine's.
func mountDevices() error {
	errs := []error{mount("tmpfs", "/dev", "tmpfs", 0, "mode=755")}
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}, "kmsg": {1, 3},
	} {
		path := filepath.Join("/dev", name)
		errs = append(errs, unix.Mknod(path, unix.S_IFCHR, int(unix.Mkdev(number[0], number[1]))), os.Chmod(path, 0o666)) //nolint:gosec // As everywhere.
	}
	return errors.Join(append(errs,
		os.Mkdir("/dev/pts", 0o750), mount("devpts", "/dev/pts", "devpts", 0, "newinstance,ptmxmode=666"), os.Symlink("pts/ptmx", "/dev/ptmx"))...)
}

// attachConsole makes it a terminal of the node's own, whose output goes to a file.
func (n *Node) attachConsole() error {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		return err
	} else if err := errors.Join(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0), os.Symlink("pts/0", "/dev/console")); err != nil {
		return err
	}
	// It keeps the other end open too, or it would read an error whenever nothing else does.
	copier := exec.Command("sh", "-c", `exec cat 3>/dev/console >>"$0"`, n.console())
	copier.Stdin = master
	return copier.Start()
}

// makeMachineReadOnly leaves the node its own disk, its own cgroups and the settings of its own network.
func (n *Node) makeMachineReadOnly() error {
	bind := func(path string) error { return mount(path, path, "", syscall.MS_BIND|syscall.MS_REC, "") }
	setAttributes := func(path string, flags uint, attributes unix.MountAttr) error {
		return os.NewSyscallError("mount_setattr "+path, unix.MountSetattr(unix.AT_FDCWD, path, flags, &attributes))
	}
	errs := []error{bind("/proc/sys"), bind("/proc/sys/net")}
	if _, err := os.Stat("/proc/sysrq-trigger"); err == nil {
		errs = append(errs, mount("/dev/null", "/proc/sysrq-trigger", "", syscall.MS_BIND, ""))
	}
	errs = append(errs, setAttributes("/", unix.AT_RECURSIVE, unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}))
	own := []string{n.disk(), "/etc", "/opt", "/proc", "/proc/sys/net", "/run", "/usr", "/var/lib", "/var/log"}
	// Under v1 the top folder stays read-only, or systemd would mount the controllers that the machine has left unused.
	hierarchies, err := v1Hierarchies()
	for _, h := range hierarchies {
		own = append(own, filepath.Join(cgroupRoot, h.folder))
	}
	if cgroupV2() {
		own = append(own, cgroupRoot)
	}
	for _, path := range own {
		errs = append(errs, setAttributes(path, 0, unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}))
	}
	return errors.Join(append(errs, err, mount("tmpfs", "/tmp", "tmpfs", 0, ""))...)
}

// installUnits leaves none of the machine's units enabled. It does so once, so that what a test enables stays.
func (n *Node) installUnits(services []service) error {
	const own, packaged = "/etc/systemd/system/", "/usr/lib/systemd/system/"
	if n.HasFile(own + "kubelet.service") {
		return nil
	}
	enabled, err := filepath.Glob(packaged + "*.wants")
	errs := []error{err}
	for _, path := range append(enabled, own, "/usr/lib/systemd/system-generators", "/usr/lib/systemd/system-shutdown", "/etc/fstab", "/etc/machine-id") {
		errs = append(errs, os.RemoveAll(path))
	}
	wants := own + "multi-user.target.wants/"
	errs = append(errs, os.MkdirAll(wants, 0o750), writeFile("/etc/machine-id", fmt.Sprintf("%032s\n", n.number)), writeFile("/etc/hostname", n.Name+"\n"))
	for _, unit := range []string{"systemd-journald.service", "dbus.service", "systemd-logind.service"} {
		errs = append(errs, os.Symlink(packaged+unit, wants+unit))
	}
	for _, program := range []string{"kubeadm", "kubelet", "kubectl"} { // A test may put another version there.
		errs = append(errs, os.RemoveAll("/usr/local/bin/"+program), os.Symlink(n.program(program), "/usr/local/bin/"+program))
	}
	for _, s := range services {
		name := filepath.Base(s.words[0])
		errs = append(errs, os.Symlink(own+name+".service", wants+name+".service"), writeFile(own+name+".service", fmt.Sprintf(`[Unit]
After=containerd.service dbus.service systemd-logind.service
StartLimitIntervalSec=0
[Service]
ExecStart=/bin/sh -c 'until test -e %s; do sleep 0.25; done; exec %s'
Restart=always
RestartSec=1
Delegate=yes
KillMode=process
StandardOutput=append:%s
[Install]
WantedBy=multi-user.target
`, s.after, strings.Join(s.words, " "), n.log(name))))
	}
	return errors.Join(errs...)
}

func (n *Node) console() string { return n.log("console") }

// Console returns the last lines that the node has written there.
func (n *Node) Console(lines int) string { return process.Tail(n.console(), lines) }

// AwaitShutdown returns when the node's systemd has ended, and leaves it powered off.
func (n *Node) AwaitShutdown(ctx context.Context) error {
	select {
	case <-n.init.Exited():
		_ = n.PowerOff(ctx) // Its cables may have gone with its network.
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
