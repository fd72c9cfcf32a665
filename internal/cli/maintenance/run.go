package maintenance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const (
	// exitSignalled is what a shell adds to the number of the signal that has ended a program.
	exitSignalled = 128
	// defaultSettle outlasts the minute for which shutdown -r waits unless it is told otherwise.
	defaultSettle, maxSettle = 90 * time.Second, 24 * time.Hour
)

var (
	// forwardedSignals leaves out those that are ignored, as under nohup, which the command then ignores too.
	forwardedSignals = slices.DeleteFunc(
		[]os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}, signal.Ignored)
	// rebootWord finds a command that reboots, also inside an argument of ssh or sh, and not in "reboot-check".
	rebootWord = regexp.MustCompile(`(^|[\s/;&|('"])(reboot|shutdown|poweroff|kexec)($|[\s;&|)'"])`)
)

func newRun(exitCode *int) *cobra.Command {
	var o options
	var program *exec.Cmd
	readArgs := func(command *cobra.Command, args []string) error {
		dash := command.ArgsLenAtDash()
		if dash < 0 || dash == len(args) {
			return errors.New("run needs a command after --, as in: planeguard maintenance run m1 -- ssh m1 reboot")
		}
		program = newProgram(args[dash:])
		_, err := exec.LookPath(args[dash])
		return errors.Join(o.expectReboot(command, args[dash:]), o.readNode(command, args[:dash]), err)
	}
	const short = "Take the node's lock, run a command, and wait until the member is back"
	run := func(ctx context.Context) error { return o.run(ctx, program) }
	command := o.newCommand("run NODE -- COMMAND [ARG...]", short, exitCode, readArgs, run)
	command.Long = short + ".\nThe command runs on this machine. Signals are passed on to it, and its exit code is " +
		"passed back. If the member does not come back, it stays locked.\n" +
		"Any command may reboot the node a moment after it has returned. So unless you give --reboot or " +
		"--reboot=false, the lock is kept until the node has rebooted or has stayed healthy for --settle. " +
		"A command with the word reboot, shutdown, poweroff or kexec gets --reboot."
	o.addSettleFlag(command)
	o.addRequestFlags(command)
	command.Flags().DurationVar(&o.timeout, "timeout", 30*time.Minute,
		"How long to wait for a turn, and then how long for the member to be back.")
	return command
}

func (o *options) addSettleFlag(command *cobra.Command) {
	command.Flags().DurationVar(&o.settle, "settle", defaultSettle,
		"How long the member must stay healthy after the command, if it is not known whether it will reboot.")
}

// expectReboot completes the request for a lock under which this process runs the words.
func (o *options) expectReboot(command *cobra.Command, words []string) error {
	if !command.Flags().Changed("reboot") {
		o.request.Reboot = rebootWord.MatchString(strings.Join(words, " "))
	} else if !command.Flags().Changed("settle") {
		o.settle = 0
	}
	if o.settle < 0 || o.settle > maxSettle {
		return fmt.Errorf("--settle %s must lie between 0 and %s", o.settle, maxSettle)
	}
	o.request.SettleSeconds, o.request.Renewing = int32(o.settle.Seconds()), true
	return nil
}

// run prints only to stderr, so that stdout is the program's alone.
func (o *options) run(ctx context.Context, program *exec.Cmd) error {
	member, err := o.findMember(ctx)
	if err != nil {
		return err
	}
	o.request.EndsAtReboot = member.isThisMachine()
	if err := o.lockMember(ctx, member, o.stderr); err != nil {
		return err
	}
	stopWatching := o.watchLock(ctx, member.guards)
	o.exitCode, err = runProgram(ctx, program)
	lost := stopWatching()
	if err != nil {
		return errors.Join(err, o.giveBack(ctx, member.guards))
	}
	if len(member.guards) == 0 {
		return nil
	}

	// Even a command that fails may have started a reboot, as ssh does when it loses its connection.
	err = o.endLock(ctx, max(o.timeout, giveBackPatience))
	if ctx.Err() != nil {
		err = o.endLock(context.WithoutCancel(ctx), giveBackPatience)
	}
	if err != nil {
		return fmt.Errorf("%s stays locked until you run planeguard maintenance end: %w", o.request.Node, err)
	}
	if lost != nil {
		return lost
	}
	if ctx.Err() != nil {
		fmt.Fprintf(o.stderr, "The lock of %s will be freed once that member is back.\n", o.request.Node)
		return nil
	}
	return o.awaitReturn(ctx, o.stderr)
}

func newProgram(words []string) *exec.Cmd {
	program := exec.Command(words[0], words[1:]...) //nolint:gosec // It is the user's own command.
	program.Stdin, program.Stdout, program.Stderr = os.Stdin, os.Stdout, os.Stderr
	return program
}

// runProgram passes signals on until the program has ended, and returns its exit code as a shell would. An error means
// that it was not started.
func runProgram(ctx context.Context, program *exec.Cmd) (exitCode int, _ error) {
	signals := make(chan os.Signal, len(forwardedSignals))
	signal.Notify(signals, forwardedSignals...)
	defer signal.Stop(signals)
	err := context.Cause(ctx)
	if err == nil {
		err = program.Start()
	}
	if err != nil {
		return 0, fmt.Errorf("the command was not run: %w", err)
	}
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		for {
			select {
			case received := <-signals:
				// A terminal has sent the program Ctrl-C too, and many take a second one for an order to stop at once.
				if received != os.Interrupt || !term.IsTerminal(int(os.Stdin.Fd())) {
					_ = program.Process.Signal(received) // It fails only if the program has just ended.
				}
			case <-ended:
				return
			}
		}
	}()
	_ = program.Wait() // The state says more.
	if state, isKnown := program.ProcessState.Sys().(syscall.WaitStatus); isKnown && state.Signaled() {
		return exitSignalled + int(state.Signal()), nil
	}
	return program.ProcessState.ExitCode(), nil
}
