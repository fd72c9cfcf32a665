package guard

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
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
// member is healthy again. No timer ends a reservation, and calling Reserve again for it is Allowed at once.
//
// The guard's controller grants the lock, usually within a second. Reserve waits for its answer, and does not wait
// for a turn: after a no, ask again later. An error means that the answer is not known, as when the controller is not
// running. Without a budget only a sole member is Allowed. Of the Config it reads what [MayDisrupt] does.
func Reserve(ctx context.Context, client kubernetes.Interface, config Config, r Reservation) (Verdict, error) {
	locks, err := lockClient(client, config)
	if err != nil {
		return Verdict{}, err
	}
	err = locks.Begin(ctx, lock.Request{Node: r.Node, Owner: r.Owner, Reason: r.Reason, Reboot: r.Reboot}, 0)
	switch {
	case err == nil:
		return Verdict{Allowed: true, Reason: "it is locked for " + r.Owner}, nil
	case lock.IsRefused(err):
		return Verdict{Reason: err.Error()}, nil
	case kube.IsNotFound(err, locks.Budget):
		config = config.withDefaults()
		state, err := snapshot{}.refreshed(ctx, client, config)
		if err != nil {
			return Verdict{}, err
		}
		state.budget = nil // One that has come since has no lock of ours.
		members, _ := findMembers(config, state)
		if m := kube.Find(members, func(m *member) bool { return m.name == r.Node }); m != nil {
			return mayDisrupt(config, nil, members, m), nil
		}
	}
	return Verdict{}, fmt.Errorf("reserving %s: %w", r.Node, err)
}

// EndReservation says that the owner is done with the member. Call it only once the operand has restarted, since a
// member that has not gone down yet looks healthy. It is no error if the node has no lock.
func EndReservation(ctx context.Context, client kubernetes.Interface, config Config, r Reservation) error {
	locks, err := lockClient(client, config)
	if err == nil {
		err = locks.End(ctx, r.Node, r.Owner, nil)
	}
	if err != nil {
		return fmt.Errorf("ending the reservation of %s: %w", r.Node, err)
	}
	return nil
}

func lockClient(client kubernetes.Interface, config Config) (lock.Client, error) {
	locks := lock.Client{Budgets: client.PolicyV1().PodDisruptionBudgets(config.Namespace), Budget: config.BudgetName()}
	return locks, config.validateIdentity(nil).ToAggregate()
}
