// Package maintenance is planeguard maintenance, which takes and ends the members' maintenance locks.
//
// command.go has the command line, guards.go finds the guards that cover a node and locks it under each, and run.go
// runs a program in between. The lock itself is in internal/guard/turn.
//
// A roll does that for each member. roll_command.go has its command line, roll.go goes through the members,
// roll_member.go takes one through its steps, roll_drain.go drains it, and roll_run.go runs the command.
// roll_forget.go gives a roll up, and roll_display.go keeps the table on a terminal. Its record is in internal/roll.
package maintenance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"os/user"
	"strings"
	"time"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/roll"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const exitRefused, exitUnknown = 1, 2

// ClusterRules returns the rights that the command needs.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.NamedRule(v1alpha1.SchemeGroupVersion.Group, "planeguards", v1alpha1.PlaneGuardName, "get"),
		kube.Rule("", "nodes", "get"),
		kube.Rule("", "serviceaccounts", "get"),
		kube.Rule("policy", "poddisruptionbudgets", "get", "update"),
		kube.NamedRule("", "configmaps", roll.ConfigMapName, "get", "create", "patch", "update"),
		connection.FindServersRule(),
	}
}

// options are those of one subcommand.
type options struct {
	connection.Connection
	// operatorNamespace is the default of --namespace, or "" for a subcommand that has no such flag.
	operatorNamespace string
	request           turn.Request
	timeout, settle   time.Duration
	force             bool
	output            string

	stdout, stderr io.Writer
	// lastProgress keeps a line from being printed twice in a row.
	lastProgress string
	// exitCode is set where it does not follow from an error.
	exitCode int
}

// NewCommand returns the command, which looks for the operator in the namespace unless a flag names another.
// It stores its exit code in exitCode.
func NewCommand(namespace string, exitCode *int) *cobra.Command {
	command := &cobra.Command{
		Use:   "maintenance",
		Short: "Lock a member for a reboot or an upgrade, so that no other goes down until it is back",
		Long: "Lock a member for a reboot or an upgrade, so that no other goes down until it is back.\n" +
			"The exit code is 0 if the lock is granted, 1 if it is refused and 2 if the answer is not known.",
		Example: "  planeguard maintenance roll --name kernel-6.12 -- ssh {node} sudo reboot\n" +
			"  planeguard maintenance run m1 -- ssh m1 sudo reboot\n" +
			"  planeguard maintenance begin m1 --reason 'new disk' --timeout 10m\n" +
			"  planeguard maintenance end m1",
		// A script must not take a misspelt subcommand for a grant.
		RunE: func(_ *cobra.Command, args []string) error {
			*exitCode = exitUnknown
			return fmt.Errorf("give begin, end, list, run or roll, and not %q", strings.Join(args, " "))
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		*exitCode = exitUnknown
		return err
	})
	command.AddCommand(newBegin(exitCode), newEnd(exitCode), newList(exitCode), newRun(exitCode))
	command.AddCommand(newRoll(namespace, exitCode))
	return command
}

func newBegin(exitCode *int) *cobra.Command {
	var o options
	command := o.newCommand("begin NODE", "Take the node's lock", exitCode, o.readNode, o.begin)
	o.addRequestFlags(command)
	command.Flags().DurationVar(&o.timeout, "timeout", 0, "How long to wait for a turn. The default is to ask once.")
	return command
}

func newEnd(exitCode *int) *cobra.Command {
	var o options
	const short = "Say that the work is done. The lock is freed once the member is healthy again"
	command := o.newCommand("end NODE", short, exitCode, o.readNode, o.end)
	o.addOwnerFlag(command)
	command.Flags().DurationVar(&o.timeout, "timeout", 0,
		"How long to wait for the member to be back. The default is not to wait.")
	command.Flags().BoolVar(&o.force, "force", false, "Free the lock now, whoever owns it and however the member is.")
	return command
}

func newList(exitCode *int) *cobra.Command {
	var o options
	const short = "Show who has a turn to be out, and who waits for one"
	command := o.newCommand("list", short, exitCode, cobra.NoArgs, o.list)
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.Flags().StringVarP(&o.output, "output", "o", "", "The output format: json. The default is a table.")
	return command
}

// newCommand turns what act returns into an exit code. A signal ends act's context.
func (o *options) newCommand(
	use, short string, exitCode *int, readArgs cobra.PositionalArgs, act func(context.Context) error,
) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, ValidArgsFunction: o.CompleteNodes}
	command.RunE = func(command *cobra.Command, args []string) error {
		*exitCode = exitUnknown
		if o.timeout < 0 {
			return fmt.Errorf("--timeout %s must not be negative", o.timeout)
		}
		if err := readArgs(command, args); err != nil {
			return err
		}
		o.stdout, o.stderr = command.OutOrStdout(), command.ErrOrStderr()
		defer connection.RelayStderr()()
		if err := o.Connect(); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), forwardedSignals...)
		defer stop()
		err := act(ctx)
		switch {
		case err == nil:
			*exitCode = o.exitCode
			return nil
		case turn.IsRefused(err) || errors.Is(err, roll.ErrChanged):
			*exitCode = exitRefused
		}
		*exitCode = cmp.Or(o.exitCode, *exitCode)
		return errors.New(message.Clip(o.Explain(err)))
	}
	o.Role = "planeguard-maintenance"
	o.AddFlags(command, o.operatorNamespace)
	return command
}

func (o *options) addOwnerFlag(command *cobra.Command) {
	command.Flags().StringVar(&o.request.Owner, "owner", "",
		"Who holds the lock. A later call by the same owner is judged anew, and takes its place. "+
			"The default is USER@HOST.")
}

func (o *options) addRequestFlags(command *cobra.Command) {
	o.addOwnerFlag(command)
	o.addReasonFlag(command)
	o.addRebootFlag(command)
}

func (o *options) addReasonFlag(command *cobra.Command) {
	command.Flags().StringVar(&o.request.Reason, "reason", "", "What the lock is for, for others to read.")
}

func (o *options) addRebootFlag(command *cobra.Command) {
	command.Flags().BoolVar(&o.request.Reboot, "reboot", false, "Keep the lock until the node has a new boot ID.")
}

// readNode completes the request from the arguments.
func (o *options) readNode(command *cobra.Command, args []string) error {
	given := strings.Join(args, " ")
	node, isName := connection.NodeName(given)
	if !isName {
		return fmt.Errorf("%s needs the name of one node, but was given %q", command.Name(), given)
	}
	o.request.Node = node
	o.request.Owner, o.request.Reason = strings.TrimSpace(o.request.Owner), strings.TrimSpace(o.request.Reason)
	if !command.Flags().Changed("owner") {
		o.request.Owner = defaultOwner()
	}
	if err := o.request.Validate(); err != nil {
		return fmt.Errorf("--%w", err)
	}
	return nil
}

func defaultOwner() string {
	name := fmt.Sprint(os.Getuid()) // A container's user may have no name.
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname()
	return name + "@" + host
}

func (o *options) progress(text string) {
	if text != o.lastProgress {
		o.lastProgress = text
		fmt.Fprintln(o.stderr, "Waiting:", message.Clip(text))
	}
}

func (o *options) begin(ctx context.Context) error {
	member, err := o.findMember(ctx)
	if err != nil {
		return err
	}
	o.request.EndsAtReboot = o.request.Reboot && member.isThisMachine()
	return o.lockMember(ctx, member, o.stdout)
}

// end needs no Node if there is a lock, since the Node may have been deleted meanwhile.
func (o *options) end(ctx context.Context) error {
	node := o.request.Node
	locked, err := o.findLocks(ctx, o.timeout)
	switch {
	case err != nil:
		return err
	case len(locked) == 0:
		if _, err := o.getNode(ctx); err != nil {
			return err
		}
		fmt.Fprintf(o.stdout, "%s has no lock.\n", node)
		return nil
	case o.force:
		for _, g := range locked {
			err := o.retry(ctx, o.timeout, func(ctx context.Context) error { return g.Free(ctx, node) })
			if err != nil {
				return err
			}
		}
		fmt.Fprintf(o.stdout, "The lock of %s is freed.\n", node)
		return nil
	}
	err = o.endLocks(ctx, locked, o.timeout)
	if turn.IsRefused(err) {
		return fmt.Errorf("%w; give that --owner, or --force", err)
	} else if err != nil {
		return err
	}
	if o.timeout == 0 {
		fmt.Fprintf(o.stdout, "The lock of %s will be freed once that member is back.\n", node)
		return nil
	}
	return o.awaitReturn(ctx, o.stdout)
}

// list reads the budgets, and so needs no operator.
func (o *options) list(ctx context.Context) error {
	format := strings.ToLower(strings.TrimSpace(o.output))
	if format != "" && format != "json" {
		return fmt.Errorf("--output %q: must be json, or be left out for a table", o.output)
	}
	rows := []status.Lock{}
	err := o.retry(ctx, 0, func(ctx context.Context) error {
		guards, err := o.readGuards(ctx)
		for _, g := range guards {
			for _, l := range g.turns {
				rows = append(rows, status.Lock{Guard: g.name, LockStatus: v1alpha1.LockStatus{
					Kind: string(l.Kind()), Node: l.Node, Owner: l.Owner, Reason: l.Reason, Phase: string(l.Phase),
					GrantedAt: l.GrantedAt, WaitingFor: l.WaitingFor,
				}})
			}
		}
		return err
	})
	switch {
	case err != nil:
	case format == "json":
		err = json.NewEncoder(o.stdout).Encode(rows)
	case len(rows) == 0:
		fmt.Fprintln(o.stdout, "No member has a turn, or waits for one.")
	default:
		_, err = io.WriteString(o.stdout, status.LocksText(rows))
	}
	return err
}
