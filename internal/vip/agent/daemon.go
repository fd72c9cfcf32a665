package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/klog/v2"
)

const (
	restartPause = time.Second
	crashMemory  = 5 * time.Second
	// reloadPause merges a burst of edits, since keepalived sends no advert while it reloads.
	reloadPause  = 400 * time.Millisecond
	checkTimeout = 10 * time.Second
	// stopTimeout outlasts the second that keepalived sleeps after it has let go.
	stopTimeout = 3 * time.Second
	// stillLooks is how often a master must be seen not to have run, beyond its advert interval, to count as frozen.
	// Looks are counted, not time, so that a pause of the whole machine accuses nobody.
	stillLooks = 3
)

var errNeverRan = errors.New("keepalived cannot start")

// daemon supervises keepalived.
type daemon struct {
	program string
	dir     runDir
	keeper  *keeper

	// process and exited are nil while keepalived is not running.
	process *os.Process
	exited  chan struct{}
	// running is what it was last given, and current is whether that is what is wanted.
	running []instance
	current bool
	// rejected failed keepalived's own check, for the reason in rejection.
	rejected  []instance
	rejection error
	// healthy is what the health file says, or nil before it is first written.
	healthy   *bool
	everRan   bool
	notBefore time.Time
	crashedAt time.Time

	lookedAt time.Time
	switches uint64
	still    int
}

// ensure takes keepalived one step towards running these instances. It is called again at least twice a second.
func (d *daemon) ensure(wanted []instance, healthy bool) error {
	if err := errors.Join(d.reap(), d.setHealth(healthy)); err != nil {
		d.current = false
		return err
	}
	d.killIfFrozen()
	if len(wanted) == 0 {
		d.stop() // It refuses a config with no instance.
		// Another pool's agent on this node may be given the addresses next.
		d.keeper.manage(nil)
	}
	if d.current = len(wanted) == 0 || d.process != nil && reflect.DeepEqual(wanted, d.running); d.current {
		return nil
	}
	if reflect.DeepEqual(wanted, d.rejected) {
		if d.process == nil && d.running != nil && time.Now().After(d.notBefore) {
			return errors.Join(d.rejection, d.start()) // With the last good config, which is still in place.
		}
		return d.rejection
	}
	// Until keepalived has spoken, a SIGHUP might end it.
	if time.Now().Before(d.notBefore) || d.process != nil && !d.keeper.hasHeard() {
		return nil
	}
	if err := d.install(wanted); err != nil {
		return err
	}
	d.current = true
	if d.process == nil {
		return d.start()
	}
	klog.InfoS("Reloading keepalived", "addresses", len(wanted))
	d.notBefore = time.Now().Add(reloadPause)
	return d.process.Signal(syscall.SIGHUP)
}

func (d *daemon) configFile() string { return d.dir.file("keepalived.conf") }
func (d *daemon) parentPID() string  { return d.dir.file("keepalived.pid") }
func (d *daemon) vrrpPID() string    { return d.dir.file("vrrp.pid") }

// install checks a config before putting it in place: a bad one would end keepalived and leave its addresses.
func (d *daemon) install(wanted []instance) error {
	text, err := render(wanted, d.dir)
	candidate := d.dir.file("candidate.conf")
	if err := errors.Join(err, os.WriteFile(candidate, []byte(text), 0o600)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, d.program, "--config-test", "--use-file", candidate).CombinedOutput() //nolint:gosec // The program is a flag.
	if exit, ran := errors.AsType[*exec.ExitError](err); ran && exit.Exited() {
		d.rejected, d.rejection = wanted, fmt.Errorf("keepalived refuses the config: %s", out)
		err = d.rejection
	}
	if err != nil {
		return d.blame(err)
	}
	if err := os.Rename(candidate, d.configFile()); err != nil {
		return err
	}
	d.running = wanted
	d.keeper.manage(wanted)
	return nil
}

// blame makes a failure fatal if keepalived has never run, so that a rollout of a broken image stops.
func (d *daemon) blame(err error) error {
	if d.everRan = d.everRan || d.keeper.hasHeard(); !d.everRan {
		return fmt.Errorf("%w: %w", errNeverRan, err)
	}
	return err
}

func (d *daemon) start() error {
	// It would not start beside a stale file that names any live process.
	if err := errors.Join(os.RemoveAll(d.parentPID()), os.RemoveAll(d.vrrpPID())); err != nil {
		return err
	}
	command := exec.Command(d.program, "--vrrp", "--dont-fork", "--dont-respawn", "--log-console", "--no-syslog", //nolint:gosec // The program is a flag.
		"--use-file", d.configFile(), "--pid", d.parentPID(), "--vrrp_pid", d.vrrpPID())
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		d.current = false
		return d.blame(err)
	}
	exited := make(chan struct{})
	d.process, d.exited, d.still = command.Process, exited, 0
	go func() {
		defer close(exited)
		klog.InfoS("keepalived has ended", "error", command.Wait())
	}()
	return nil
}

// reap clears up after a keepalived that has ended by itself.
func (d *daemon) reap() error {
	select {
	case <-d.exited:
		d.crashedAt = time.Now()
		err := d.blame(d.crash())
		if !errors.Is(err, errNeverRan) {
			err = nil
		}
		d.clear()
		d.notBefore = time.Now().Add(restartPause)
		return err
	default:
		return nil
	}
}

// crash outlasts a restart, so that a crash loop reads as one lasting fault.
func (d *daemon) crash() error {
	if time.Since(d.crashedAt) < crashMemory {
		return errors.New("keepalived has ended unexpectedly; see the agent's log")
	}
	return nil
}

// stop lets keepalived say goodbye, so that the standby takes over at once.
func (d *daemon) stop() {
	if d.process == nil {
		return
	}
	_ = d.process.Signal(syscall.SIGTERM) // It fails only if the process has ended.
	select {
	case <-d.exited:
	case <-time.After(stopTimeout):
	}
	d.everRan = d.everRan || d.keeper.hasHeard()
	d.clear()
	d.running = nil
}

func (d *daemon) clear() {
	d.kill()
	<-d.exited
	d.process, d.exited = nil, nil
	d.keeper.releaseAll()
}

func (d *daemon) kill() {
	_ = syscall.Kill(-d.process.Pid, syscall.SIGKILL) // It fails only if the whole group has ended.
}

func (d *daemon) setHealth(healthy bool) error {
	if d.healthy != nil && *d.healthy == healthy {
		return nil
	}
	penalties := "1\n"
	if healthy {
		penalties = "0\n"
	}
	err := replace(d.dir.health(), penalties)
	if err == nil {
		d.healthy = &healthy
	}
	return err
}

// killIfFrozen ends a master that has stopped running. Its standby has taken over, and only we can remove its addresses.
func (d *daemon) killIfFrozen() {
	if d.process == nil || !d.keeper.isMaster() {
		d.still = 0
		return
	}
	if time.Since(d.lookedAt) < max(d.running[0].Interval, renewPeriod*4/5) {
		return
	}
	d.lookedAt = time.Now()
	switches, err := contextSwitches(d.vrrpPID())
	if err != nil || switches != d.switches {
		d.switches, d.still = switches, 0
	} else if d.still++; d.still >= stillLooks {
		klog.InfoS("keepalived is frozen")
		d.kill()
	}
}

func contextSwitches(pidFile string) (uint64, error) {
	text, err := os.ReadFile(pidFile) //nolint:gosec // It is in the agent's own folder.
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, err
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return status.VoluntaryCtxtSwitches, err
}
