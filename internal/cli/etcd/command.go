// Package etcd is planeguard etcd, which shows etcd and cares for it from one of its members.
//
// command.go has the command line, endpoint.go finds etcd, kubernetes.go finds the members' Nodes and turns, and
// status.go prints. The work itself is in internal/etcd/care.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/planeguard/planeguard/internal/cli/maintenance"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/etcd"
	"github.com/planeguard/planeguard/internal/etcd/care"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// minWatch outlasts a restart of etcd, and the time in which a deleted Node registers again.
const minWatch = 30 * time.Second

// options are those of one subcommand.
type options struct {
	endpoint endpoint
	locker   maintenance.Locker
	runner   care.Runner
	// usesKubernetes is whether the subcommand needs an API server.
	usesKubernetes bool
	timeout        time.Duration
	skipSnapshot   bool
	stdout         io.Writer
}

// NewCommand returns the command.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "etcd",
		Short: "Show etcd, defragment it, remove a stale member, recover from NOSPACE or save a snapshot",
		Long: "Show etcd, or care for it. Run it as root on a member, where it needs no flags.\n" +
			"It may be killed at any point, and run again.",
		// A script must not take a misspelt subcommand for work that was done.
		RunE: func(_ *cobra.Command, args []string) error {
			return fmt.Errorf("give status, defrag, remove-member, recover-space or snapshot, and not %q",
				strings.Join(args, " "))
		},
	}
	command.AddCommand(newStatus(), newDefrag(), newRemoveMember(), newRecoverSpace(), newSnapshot())
	return command
}

func newStatus() *cobra.Command {
	var o options
	const short = "Show the members, their databases, the alarms and the certificates. It needs no API server"
	return o.newCommand("status", short, cobra.NoArgs, o.printStatus)
}

func newDefrag() *cobra.Command {
	var o options
	var all, noTurns bool
	const short = "Defragment every member that needs it, each in its turn, and the leader last"
	command := o.newCommand("defrag", short, cobra.NoArgs, func(ctx context.Context) error {
		defragmentation := care.Defragmentation{InTurn: o.inTurn, All: all}
		if noTurns {
			defragmentation.InTurn = withoutTurn
		}
		done, err := o.runner.Defragment(ctx, defragmentation)
		if err == nil && done == 0 {
			o.runner.Progress("No member has enough to gain. To defragment them all the same, give --all")
		}
		return err
	})
	o.addDryRunFlag(command)
	o.addKubernetesFlags(command)
	command.Flags().BoolVar(&all, "all", false, "Also defragment the members that have little to gain.")
	command.Flags().BoolVar(&noTurns, "no-turns", false,
		"Ask no guard, and use no API server. It is for an etcd on machines that are not Nodes.")
	command.PreRun = func(*cobra.Command, []string) { o.usesKubernetes = !noTurns }
	command.Flags().DurationVar(&o.timeout, "timeout", 30*time.Minute,
		"How long to wait for each turn, and then how long for the member to be back.")
	return command
}

func newRemoveMember() *cobra.Command {
	var o options
	var id uint64
	watch := &care.Watch{}
	readID := func(_ *cobra.Command, args []string) (err error) {
		given := strings.Join(args, " ")
		if id, err = strconv.ParseUint(strings.TrimSpace(given), 16, 64); err != nil {
			return fmt.Errorf("remove-member needs one ID, as planeguard etcd status prints it, but was given %q",
				given)
		} else if watch.StaleAfter < minWatch {
			return fmt.Errorf("--watch-for %s must be at least %s", watch.StaleAfter, minWatch)
		}
		return nil
	}
	const short = "Remove a member whose machine is gone, and whose Node has been deleted"
	command := o.newCommand("remove-member ID", short, readID, func(ctx context.Context) error {
		from := care.Kubernetes{ListNodes: o.locker.Kube.CoreV1().Nodes().List, ListTurns: o.listTurns}
		return o.runner.RemoveMember(ctx, etcd.ID(id), watch, from)
	})
	o.addDryRunFlag(command)
	o.addSnapshotFlags(command, care.BeforeRemoval)
	o.addKubernetesFlags(command)
	command.Flags().DurationVar(&watch.StaleAfter, "watch-for", care.StaleAfter,
		"How long the member must stay lost. Shorten it only if you know that it is neither rebooting nor joining.")
	return command
}

func newRecoverSpace() *cobra.Command {
	var o options
	const short = "End the alarm NOSPACE: compact, defragment one member at a time, and disarm. It needs no API server"
	command := o.newCommand("recover-space", short, cobra.NoArgs, func(ctx context.Context) error {
		wasFull, err := o.runner.RecoverSpace(ctx)
		if err == nil && !wasFull {
			o.runner.Progress("There is nothing to recover: etcd has no alarm " + protocol.AlarmNoSpace)
		}
		return err
	})
	o.addDryRunFlag(command)
	o.addSnapshotFlags(command, care.BeforeCompaction)
	return command
}

func newSnapshot() *cobra.Command {
	var o options
	var file string
	readFile := func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" || args[0] == "-" {
			return fmt.Errorf("snapshot needs the name of one file, but was given %q", args)
		}
		file = args[0]
		return nil
	}
	const short = "Save a snapshot that only you can read. An older file is replaced once the hash has been checked"
	save := func(ctx context.Context) error { return o.runner.Snapshot(ctx, file) }
	command := o.newCommand("snapshot FILE", short, readFile, save)
	command.ValidArgsFunction = nil
	o.addDryRunFlag(command)
	return command
}

// newCommand connects, and calls act. A signal ends act's context.
func (o *options) newCommand(
	use, short string, readArgs cobra.PositionalArgs, act func(context.Context) error,
) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: readArgs, ValidArgsFunction: cobra.NoFileCompletions}
	command.RunE = func(command *cobra.Command, _ []string) error {
		etcd.SilenceGRPC()
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		if err := o.connect(ctx, command); err != nil {
			return err
		}
		err := act(ctx)
		if err != nil && ctx.Err() != nil {
			return errors.New("interrupted; run the command again to go on")
		} else if err != nil && o.usesKubernetes {
			return errors.New(message.Clip(o.locker.Explain(err)))
		}
		return err
	}
	o.endpoint.addFlags(command)
	return command
}

func (o *options) connect(ctx context.Context, command *cobra.Command) error {
	switch {
	case o.timeout < 0:
		return fmt.Errorf("--timeout %s must not be negative", o.timeout)
	case o.skipSnapshot:
		o.runner.SnapshotFile = ""
	case command.Flags().Changed("snapshot") && o.runner.SnapshotFile == "":
		return errors.New("--snapshot is empty: give a file, or --skip-snapshot")
	}
	if err := o.endpoint.complete(); err != nil {
		return err
	}
	o.stdout = command.OutOrStdout()
	var lastStep string
	o.runner.Cluster = etcd.NewCluster(ctx, o.endpoint.urls, o.endpoint.Credentials)
	o.runner.Progress = func(step string) {
		if step != lastStep {
			fmt.Fprintln(o.stdout, message.Clip(step)+".")
		}
		lastStep = step
	}
	if !o.usesKubernetes {
		return nil
	}
	o.locker.SetUp(o.stdout, o.timeout)
	o.locker.PreferKubeconfig(o.endpoint.installer.Kubeconfig)
	return o.locker.Connect()
}

func (o *options) addDryRunFlag(command *cobra.Command) {
	command.Flags().BoolVar(&o.runner.DryRun, "dry-run", false,
		"Make the checks and print the steps, but change nothing.")
}

func (o *options) addSnapshotFlags(command *cobra.Command, name string) {
	flags := command.Flags()
	flags.StringVar(&o.runner.SnapshotFile, "snapshot", filepath.Join(protocol.SnapshotFolder, name),
		"The `file` in which to save a snapshot first.")
	flags.BoolVar(&o.skipSnapshot, "skip-snapshot", false, "Take no snapshot first, as when no disk has room for one.")
	command.MarkFlagsMutuallyExclusive("snapshot", "skip-snapshot")
}

func (o *options) addKubernetesFlags(command *cobra.Command) {
	o.usesKubernetes = true
	o.locker.AddFlags(command, "")
}
