package guard

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

// Reservation asks for the maintenance lock of one member.
type Reservation struct {
	// Node is the member's name.
	Node string
	// Owner tells callers apart, and is at most 128 printable characters. Use the same one after a restart.
	Owner string
	// Reason is for people, and is at most 256 printable characters.
	Reason string
	// Reboot keeps the lock until the node has a new boot ID.
	Reboot bool
}

// Reserve takes the member's maintenance lock, for an installer that restarts an operand without evicting anything.
// Once it says Allowed, no other member is drained or locked until the owner has called [EndReservation] and this
// member is healthy again. No timer ends a reservation. Calling Reserve again asks the rule again, and after a no the
// earlier reservation stands.
//
// The guard's controller grants the lock, usually within a second. Reserve waits for its answer, and does not wait
// for a turn: after a no, ask again later. An error means that the answer is not known, as when the controller is not
// running. Without a budget only a sole member is Allowed. Of the Config it needs what [MayDisrupt] does.
func Reserve(ctx context.Context, client kubernetes.Interface, config Config, r Reservation) (Verdict, error) {
	return reserve(ctx, client, config, turn.Request{Node: r.Node, Owner: r.Owner, Reason: r.Reason, Reboot: r.Reboot})
}

func reserve(ctx context.Context, client kubernetes.Interface, config Config, request turn.Request) (Verdict, error) {
	if errs := config.validateIdentity(nil); len(errs) > 0 {
		return Verdict{}, errs.ToAggregate()
	}
	request.ID = turn.NewID()
	err := turn.NewClient(client, config.settings()).Begin(ctx, request, 0)
	switch {
	case err == nil:
		return Verdict{Allowed: true, Reason: "it is locked for " + request.Owner}, nil
	case turn.IsRefused(err):
		return Verdict{Reason: err.Error()}, nil
	case kube.IsNotFound(err, config.BudgetName()):
		// A budget that has come since has no lock of ours, so only a sole member can be told yes.
		verdicts, readErr := MayDisruptEach(ctx, client, config)
		if verdict, isMember := verdicts[request.Node]; isMember && (!verdict.Allowed || len(verdicts) == 1) {
			return verdict, nil
		} else if readErr != nil {
			err = readErr
		}
	}
	return Verdict{}, fmt.Errorf("reserving %s: %w", request.Node, err)
}

// EndReservation says that the owner is done with the member. Call it only once the operand has restarted, since a
// member that has not gone down yet looks healthy. It is no error if the node has no lock.
func EndReservation(ctx context.Context, client kubernetes.Interface, config Config, r Reservation) error {
	err := config.validateIdentity(nil).ToAggregate()
	if err != nil {
		return err
	}
	request := turn.Request{Node: r.Node, Owner: r.Owner}
	if err := turn.NewClient(client, config.settings()).End(ctx, request); err != nil {
		return fmt.Errorf("ending the reservation of %s: %w", r.Node, err)
	}
	return nil
}

// InstallerPrecondition is [Reserve] for a static pod installer that asks before it starts on a node, and never says
// when it is done, as library-go's does. The reservation ends by itself when the operand's pod on that node has been
// replaced, or when the installer goes on to another node. The member then keeps its turn until it is healthy.
func InstallerPrecondition(
	client kubernetes.Interface, config Config,
) func(ctx context.Context, nodeName string) (safe bool, reason string, err error) {
	const owner = "static-pod-installer"
	return func(ctx context.Context, nodeName string) (bool, string, error) {
		turns := turn.NewClient(client, config.settings())
		record, err := turns.List(ctx)
		if kube.IgnoreNotFound(err, config.BudgetName()) != nil {
			return false, "", err
		}
		for _, earlier := range record {
			if earlier.Owner == owner && earlier.Node != nodeName {
				if err := turns.End(ctx, earlier.Request); err != nil {
					return false, "", err
				}
			}
		}
		request := turn.Request{Node: nodeName, Owner: owner, Reason: "a new revision", EndsAtRestart: true}
		verdict, err := reserve(ctx, client, config, request)
		return verdict.Allowed, verdict.Reason, err
	}
}
