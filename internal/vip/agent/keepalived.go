package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"text/template"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

const (
	restartPause = time.Second
	// crashMemory is how long a crash is reported. It outlasts a restart, so that a crash loop is one lasting fault.
	crashMemory = 5 * time.Second
	// reloadPause merges a burst of edits, since keepalived sends no advert while it reloads.
	reloadPause  = 400 * time.Millisecond
	checkTimeout = 10 * time.Second
	// recheckPause is how long a config stays refused. The cause may have been the node's, such as a lack of memory.
	recheckPause = 10 * time.Second
	// stopTimeout outlasts the second that keepalived sleeps after it has removed its addresses.
	stopTimeout = 3 * time.Second
	// frozenAfter is how many checks in a row, an advert interval or more apart, must find that a master has not run.
	// Checks are counted, not time, so that a pause of the whole machine is not blamed on keepalived.
	frozenAfter = 3

	// These are the files in the runDir.
	lastGoodFile  = "last-good.json"
	startedFile   = "started"
	configFile    = "keepalived.conf"
	candidateFile = "candidate.conf"
	healthFile    = "health"
	// holderFilePrefix is followed by a router ID.
	holderFilePrefix = "holder-"
	statesFile       = "states"
	parentPIDFile    = "keepalived.pid"
	vrrpPIDFile      = "vrrp.pid"
)

var configTemplate = template.Must(template.ParseFS(bindata.FS, "vip/keepalived.conf.tmpl"))

// runDir is the folder that the agent shares with keepalived. It outlasts a restart of the container.
type runDir string

func (d runDir) file(name string) string { return filepath.Join(string(d), name) }

// replace writes a file so that no reader sees part of it.
func (d runDir) replace(name, text string) error {
	if err := os.WriteFile(d.file(name+".new"), []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(d.file(name+".new"), d.file(name))
}

// keepalived supervises the process of that name.
type keepalived struct {
	program   string
	dir       runDir
	addresses *addressManager
	removals  *removals

	// process and exited are nil while keepalived is not running.
	process *os.Process
	exited  chan struct{}
	// running is what configFile contains, and priorities what the files do from which keepalived adjusts those.
	running    []instance
	priorities map[string]int
	// rejected failed keepalived's own check, for the reason in rejection.
	rejected                         []instance
	rejection                        error
	rejectedAt, crashedAt, notBefore time.Time

	// switches is the count of context switches at checkedAt, which idleChecks checks in a row have found unchanged.
	checkedAt  time.Time
	switches   uint64
	idleChecks int
}

// ensure takes keepalived one step towards running these instances. It is called again at least twice a second.
func (k *keepalived) ensure(wanted []instance, priorities map[string]int) (upToDate bool, err error) {
	select {
	case <-k.exited: // It has ended by itself.
		k.crashedAt = time.Now()
		k.cleanUp()
		k.notBefore = time.Now().Add(restartPause)
	default:
	}
	if err := k.setPriorities(priorities); err != nil {
		return false, err
	}
	k.killIfFrozen()
	mayAct := time.Now().After(k.notBefore)
	switch {
	case len(wanted) == 0:
		k.stop() // It refuses a config with no instance.
		// Another pool's agent on this node may be given the addresses next.
		k.addresses.manage(nil)
		return true, nil
	case k.process != nil && reflect.DeepEqual(wanted, k.running):
		return true, nil
	case reflect.DeepEqual(wanted, k.rejected) && time.Since(k.rejectedAt) < recheckPause:
		if k.process == nil && k.running != nil && mayAct {
			err = k.start() // The last good config is still in place.
		}
		return false, errors.Join(k.rejection, err)
	// Until keepalived has announced a state, a SIGHUP might end it.
	case !mayAct, k.process != nil && !k.addresses.announced.Load():
		return false, nil
	}
	if err := k.install(wanted); err != nil {
		return false, err
	}
	if k.process == nil {
		err = k.start()
	} else {
		klog.InfoS("Reloading keepalived", "addresses", len(wanted))
		k.notBefore = time.Now().Add(reloadPause)
		k.removals.expectReload()
		err = k.process.Signal(syscall.SIGHUP)
	}
	return err == nil, err
}

func render(instances []instance, dir runDir) (string, error) {
	var text strings.Builder
	err := configTemplate.Execute(&text, struct {
		States, Health, Holder string
		Instances              []instance
	}{dir.file(statesFile), dir.file(healthFile), dir.file(holderFilePrefix), instances})
	return text.String(), err
}

// check leaves the config in candidateFile, and has keepalived test it.
func (k *keepalived) check(wanted []instance) error {
	if len(wanted) == 0 {
		return nil
	}
	text, err := render(wanted, k.dir)
	candidate := k.dir.file(candidateFile)
	if err := errors.Join(err, os.WriteFile(candidate, []byte(text), 0o600)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	check := exec.CommandContext(ctx, k.program, "--config-test", "--use-file", candidate) //nolint:gosec // A flag.
	out, err := check.CombinedOutput()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran && exit.Exited() {
		err = fmt.Errorf("keepalived refuses the config: %s", out)
		k.rejected, k.rejection, k.rejectedAt = wanted, err, time.Now()
	}
	return err
}

// install checks a config before putting it in place: a bad one would end keepalived and leave its addresses.
func (k *keepalived) install(wanted []instance) error {
	if err := k.check(wanted); err != nil {
		return err
	}
	if err := os.Rename(k.dir.file(candidateFile), k.dir.file(configFile)); err != nil {
		return err
	}
	k.running = wanted
	k.addresses.manage(wanted)
	return nil
}

func (k *keepalived) start() error {
	// It would not start beside a stale file that names any live process.
	parentPID, vrrpPID := k.dir.file(parentPIDFile), k.dir.file(vrrpPIDFile)
	if err := errors.Join(os.RemoveAll(parentPID), os.RemoveAll(vrrpPID)); err != nil {
		return err
	}
	command := exec.Command(k.program, "--vrrp", "--dont-fork", "--dont-respawn", //nolint:gosec // A flag.
		"--log-console", "--no-syslog", "--use-file", k.dir.file(configFile), "--pid", parentPID, "--vrrp_pid", vrrpPID)
	log, logWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer logWriter.Close()
	go k.removals.follow(log, os.Stderr)
	command.Stdout, command.Stderr = logWriter, logWriter
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	k.process, k.exited = command.Process, exited
	k.idleChecks = 0
	go func() {
		defer close(exited)
		klog.InfoS("keepalived has ended", "error", command.Wait())
	}()
	return nil
}

// stop gives keepalived time to tell its peers that it is leaving, so that the standby takes over at once.
func (k *keepalived) stop() {
	if k.process == nil {
		return
	}
	_ = k.process.Signal(syscall.SIGTERM) // It fails only if the process has ended.
	select {
	case <-k.exited:
	case <-time.After(stopTimeout):
	}
	k.cleanUp()
	k.running = nil
}

func (k *keepalived) cleanUp() {
	k.kill()
	<-k.exited
	k.process, k.exited = nil, nil
	k.addresses.releaseAll()
}

func (k *keepalived) kill() {
	_ = syscall.Kill(-k.process.Pid, syscall.SIGKILL) // It fails only if the whole group has ended.
}

// priorityFiles returns the number for each of the files from which keepalived adjusts its priorities. The penalty is
// taken off them all. That of an address which stays is raised to the top on the node that serves it.
func priorityFiles(instances []instance, penalty int, n network) map[string]int {
	files := map[string]int{healthFile: penalty}
	for _, i := range kube.Filter(instances, func(i instance) bool { return i.Stays }) {
		name := fmt.Sprint(holderFilePrefix, i.RouterID)
		if files[name] = 0; n.serves(i.IP) {
			files[name] = protocol.TopPriority - i.Priority
		}
	}
	return files
}

func (k *keepalived) setPriorities(files map[string]int) error {
	for name, value := range files {
		if written, exists := k.priorities[name]; exists && written == value {
			continue
		} else if err := k.dir.replace(name, fmt.Sprintln(value)); err != nil {
			k.priorities = nil
			return err
		}
	}
	k.priorities = files
	return nil
}

// killIfFrozen ends a master that has stopped running. Its standby has taken over, and nothing else would remove
// the addresses from this node.
func (k *keepalived) killIfFrozen() {
	if k.process == nil || len(k.addresses.linksIn(stateMaster)) == 0 {
		k.idleChecks = 0
		return
	}
	if time.Since(k.checkedAt) < max(k.running[0].Interval, renewPeriod*4/5) {
		return
	}
	k.checkedAt = time.Now()
	switches, err := contextSwitches(k.dir.file(vrrpPIDFile))
	if err != nil || switches != k.switches {
		k.switches, k.idleChecks = switches, 0
		return
	}
	k.idleChecks++
	if k.idleChecks >= frozenAfter {
		klog.InfoS("keepalived is frozen, and will be killed and started again")
		k.kill()
	}
}

func contextSwitches(pidFile string) (uint64, error) {
	text, readErr := os.ReadFile(pidFile) //nolint:gosec // It is in the agent's own folder.
	pid, parseErr := strconv.Atoi(strings.TrimSpace(string(text)))
	process, findErr := procfs.NewProc(pid)
	if err := errors.Join(readErr, parseErr, findErr); err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return status.VoluntaryCtxtSwitches, err
}
