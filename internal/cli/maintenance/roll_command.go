package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/kubectl/pkg/drain"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/roll"
)

// A roll's command finds the Node's name in both.
const (
	nodePlaceholder = "{node}"
	nodeVariable    = "PLANEGUARD_NODE"
)

// roller is one run of planeguard maintenance roll.
type roller struct {
	options
	name, selectorText     string
	command, skipped       []string
	drains, dryRun, forget bool
	drainer                drain.Helper

	selector labels.Selector
	store    roll.Store
	roll     roll.Roll
	display  *display
	// grantedAt is when the rule last said yes.
	grantedAt time.Time
}

func newRoll(namespace string, exitCode *int) *cobra.Command {
	r := roller{options: options{operatorNamespace: namespace}}
	const short = "Run a command for each member in turn, and wait until each is back"
	command := r.newCommand("roll --name NAME -- COMMAND [ARG...]", short, exitCode, r.readArgs, r.run)
	command.Long = short + ".\nThe command runs on this machine. " + nodePlaceholder + " in an argument stands for " +
		"the Node's name, which is also in " + nodeVariable + ".\nA member that is down comes first, and etcd's " +
		"leader last. The roll stops at the first failure.\nWhat is done is recorded in the cluster. So it may be " +
		"killed at any point, and run again from any machine."
	command.Example = "  planeguard maintenance roll --name kernel-6.12 --drain --reboot -- ssh {node} sudo reboot"
	command.ValidArgsFunction = cobra.NoFileCompletions
	flags := command.Flags()
	flags.StringVar(&r.name, "name", "", "The name under which the cluster records what is done. Required.")
	flags.StringVarP(&r.selectorText, "selector", "l", "", "Take only the members whose Nodes have these labels.")
	flags.BoolVar(&r.dryRun, "dry-run", false, "Print the order and the commands, but change nothing.")
	flags.StringSliceVar(&r.skipped, "skip", nil, "Count this `NODE` as done without running the command for it.")
	flags.BoolVar(&r.forget, "forget", false,
		"Give the roll up: end its lock, lift its cordon and delete its record. It takes no command.")
	flags.BoolVar(&r.drains, "drain", false, "Drain each member before the command, and uncordon it when it is back.")
	flags.BoolVar(&r.drainer.DeleteEmptyDirData, "delete-emptydir-data", false,
		"Let the drain evict pods that have emptyDir volumes, whose data is then lost.")
	flags.BoolVar(&r.drainer.Force, "force", false, "Let the drain evict pods that no controller would make again.")
	flags.StringVar(&r.drainer.PodSelector, "pod-selector", "", "Drain only the pods that have these labels.")
	flags.DurationVar(&r.timeout, "timeout", 30*time.Minute,
		"How long to wait for each turn, for each drain, and for each member to be back.")
	r.addReasonFlag(command)
	r.addRebootFlag(command)
	r.addSettleFlag(command)
	command.MarkFlagsMutuallyExclusive("forget", "dry-run")
	return command
}

func (r *roller) readArgs(command *cobra.Command, args []string) (err error) {
	r.name, r.command = strings.ToLower(strings.TrimSpace(r.name)), args
	switch problems := validation.IsValidLabelValue(r.name); {
	case r.name == "":
		return errors.New("--name is required: give the roll a name such as kernel-6.12, and the same one " +
			"to go on with it")
	case len(problems) > 0:
		return fmt.Errorf("--name %q: %s", r.name, strings.Join(problems, "; "))
	case r.timeout == 0:
		return errors.New("--timeout must be more than zero")
	case !r.forget && (command.ArgsLenAtDash() != 0 || len(args) == 0):
		return errors.New("roll needs a command after --, and no argument before it, as in: " +
			"planeguard maintenance roll --name kernel -- ssh {node} sudo reboot")
	}
	if r.selector, err = labels.Parse(r.selectorText); err != nil {
		return fmt.Errorf("--selector %q: %w", r.selectorText, err)
	} else if _, err := labels.Parse(r.drainer.PodSelector); err != nil {
		return fmt.Errorf("--pod-selector %q: %w", r.drainer.PodSelector, err)
	} else if !r.drains && (r.drainer.DeleteEmptyDirData || r.drainer.Force || r.drainer.PodSelector != "") {
		return errors.New("--delete-emptydir-data, --force and --pod-selector need --drain")
	}
	for i, given := range r.skipped {
		var isName bool
		if r.skipped[i], isName = connection.NodeName(given); !isName {
			return fmt.Errorf("--skip needs the name of a node, but was given %q", given)
		}
	}
	r.request.Owner, r.request.Reason = roll.Roll{Name: r.name}.Owner(), strings.TrimSpace(r.request.Reason)
	if err := r.request.Validate(); err != nil {
		return fmt.Errorf("--%w", err)
	} else if !r.forget && !strings.Contains(args[0], nodePlaceholder) {
		if _, err := exec.LookPath(args[0]); err != nil {
			return err
		}
	}
	return r.expectReboot(command, args)
}

// run prints only to stderr, so that stdout is the command's alone. A dry run has no command, and uses stdout.
func (r *roller) run(ctx context.Context) error {
	r.store = roll.Store{ConfigMaps: r.Kube.CoreV1(), Namespace: r.Namespace, Name: r.name}
	if r.dryRun {
		r.stderr = r.stdout
	}
	r.display = newDisplay(r.stderr)
	defer r.display.close()
	r.stderr = r.display
	err := r.retry(ctx, startPatience, func(ctx context.Context) (err error) {
		r.FindServers(ctx)
		r.roll, err = r.store.Load(ctx)
		return err
	})
	r.roll.RunBy, r.roll.RunID = defaultOwner(), turn.NewID()
	switch {
	case r.forget && errors.Is(err, roll.ErrUnreadable):
		r.say("Warning: the record cannot be read, so look for a cordon that the roll has left, and lift it yourself.")
		return r.giveUp(ctx)
	case r.forget && err == nil:
		return r.giveUp(ctx)
	case err != nil:
		return err
	}
	wasFinished := r.roll.IsFinished()
	nodes, err := r.start(ctx)
	switch {
	case err != nil:
		return err
	case r.dryRun:
		return r.printPlan(ctx, nodes)
	case !wasFinished:
		if err := r.goThrough(ctx); err != nil {
			return r.explainStop(ctx, err)
		}
	}
	r.say("Roll %s is finished: all %d members are done.", r.name, len(r.roll.Members))
	return nil
}

// explainStop says what is left as it is, and how to go on.
func (r *roller) explainStop(ctx context.Context, err error) error {
	if errors.Is(err, roll.ErrChanged) {
		return err
	} else if ctx.Err() != nil {
		err = turn.RefusedError{Why: "interrupted"}
	}
	r.display.close()
	r.say("Roll %s has stopped, with %d of %d members done.", r.name, r.roll.CountDone(), len(r.roll.Members))
	// If the locks cannot be read, none is spoken of.
	if locked, _ := r.findLocks(context.WithoutCancel(ctx), 0); len(r.ownLocks(locked)) > 0 {
		r.say("%s stays locked, and no other member gets a turn meanwhile.", r.request.Node)
	}
	for _, m := range r.roll.Members {
		r.warnIfStillRunning(m)
		if m.Cordoned {
			r.say("%s stays cordoned.", m.Node)
		}
	}
	r.say("To go on, run the same command again. To leave a member out, add --skip %s.", cmp.Or(r.request.Node, "NODE"))
	r.say("To give up, run: planeguard maintenance roll --name %s --forget", r.name)
	return err
}
