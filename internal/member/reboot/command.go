// Package reboot is what the systemd unit of planeguard manifests systemd runs, as root on a member.
//
// While the machine is up, it keeps checking that the control plane would outlast it in a shutdown (systemd.go,
// containers.go), and tells the node's member agent (agent.go). When systemd stops it for a reboot, it has that agent
// take the member's lock, and exits only then (wait.go). The rest of the shutdown waits for that exit.
package reboot

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// checkPeriod is how often systemd's settings are looked at.
	checkPeriod = 10 * time.Second
	retryPause  = time.Second
)

// unit is the running command.
type unit struct {
	socket, etcdEndpoint string
	timeout              time.Duration

	agent   agentClient
	systemd systemd
	// console also goes to the journal.
	console io.Writer
}

// NewCommand returns the reboot-unit command.
func NewCommand() *cobra.Command {
	var u unit
	command := &cobra.Command{
		Use:   "reboot-unit",
		Short: "Make a reboot of this member wait for its turn",
		Long:  "Make a reboot of this member wait for its turn. The unit of planeguard manifests systemd runs it.",
		Args:  cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			etcd.SilenceGRPC()
			u.agent, u.console = newAgentClient(u.socket), command.OutOrStdout()
			u.systemd.run = runProgram
			u.run(command.Context())
		},
	}
	flags := command.Flags()
	flags.DurationVar(&u.timeout, "timeout", protocol.MaxRebootWait, "How long a reboot waits for its turn.")
	flags.StringVar(&u.socket, "socket", protocol.RebootSocket, "The member agent's Unix socket.")
	flags.StringVar(&u.etcdEndpoint, "etcd-endpoint", etcd.DefaultEndpoint, "The client `URL` of this machine's etcd.")
	flags.StringVar(&u.systemd.unitFolder, "unit-dir", runtimeUnitFolder,
		"The folder for drop-ins of the containers' units.")
	return command
}

func (u *unit) say(format string, args ...any) {
	fmt.Fprintln(u.console, message.Clip(fmt.Sprintf(format, args...)))
}

func (u *unit) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	// Only from now on does a reboot wait, since a signal would have ended the process.
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		u.say("systemd cannot be told that the unit has started: %v.", err)
	}
	go u.keepReporting(ctx)
	whileUp, stop := context.WithCancel(ctx)
	go func() { <-signals; stop() }()
	// The lock of the last reboot must be ended before that of the next is asked for.
	for whileUp.Err() == nil && u.agent.call(whileUp, protocol.EndPath) != nil {
		controller.Sleep(whileUp, retryPause)
	}
	<-whileUp.Done()

	isRebooting, err := u.systemd.isRebooting(ctx)
	if err != nil {
		u.say("This is taken for a reboot, since systemd cannot be asked: %v.", err)
	} else if !isRebooting {
		return
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() { <-signals; giveUp(errToldToGo) }()
	u.awaitTurn(waiting)
}

// keepReporting keeps the agent told that the unit runs, and of any problem.
func (u *unit) keepReporting(ctx context.Context) {
	var reported protocol.RebootUnit
	stop := func() {}
	for isFirst := true; isFirst || controller.Sleep(ctx, checkPeriod); isFirst = false {
		found := protocol.RebootUnit{Problem: u.systemd.prepare(ctx)}
		if found == reported && !isFirst {
			continue
		} else if found.Problem != "" {
			u.say("A reboot cannot wait for its turn: %s.", found.Problem)
		}
		stop()
		reported, stop = found, u.agent.report(ctx, found)
	}
}
