package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/cli/status"
	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/internal/roll"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	bootIDFile = "/proc/sys/kernel/random/boot_id"
	// readTimeout is short, since the API server may go down with the member.
	readTimeout = 10 * time.Second
	// nextGuardPatience is how long one guard's lock is kept while the next guard refuses. That guard may be
	// waiting for the repair of another member, whose drain this lock would refuse.
	nextGuardPatience = 10 * time.Second
	// drainsTurn outlasts kubectl's pause between two evictions.
	drainsTurn = 6 * time.Second
	// giveBackPatience is how long a lock that has not been used is tried to be ended.
	giveBackPatience = 15 * time.Second
)

var errNotInstalled = errors.New("there is no PlaneGuard, so the operator is not installed in this cluster")

// guard is one guard of the PlaneGuard's spec or status.
type guard struct {
	turn.Client
	namespace, name string
	// selectors is nil for a guard that has left the spec, and reported is zero for one that has yet to start.
	selectors []labels.Selector
	reported  v1alpha1.GuardStatus
	hasBudget bool
	turns     turn.Record
}

func (g guard) covers(node *corev1.Node) bool {
	isNode := func(m v1alpha1.MemberStatus) bool { return m.Node == node.Name }
	return kube.MatchesAny(g.selectors, node) || slices.ContainsFunc(g.reported.Members, isNode)
}

// checkBudget returns an error if the guard has lost its budget, on which its locks are recorded.
func (g guard) checkBudget() error {
	if !g.hasBudget && g.selectors != nil && g.reported.MinAvailable != nil {
		return fmt.Errorf("the budget of guard %s is missing; check that the operator runs, which restores it",
			g.name)
	}
	return nil
}

// member is a node with the guards that cover it. A worker has none.
type member struct {
	node   *corev1.Node
	guards []guard
}

func (m member) isThisMachine() bool {
	own, err := os.ReadFile(bootIDFile)
	return err == nil && strings.TrimSpace(string(own)) == m.node.Status.NodeInfo.BootID
}

// readGuards returns them in the order in which every caller locks them.
func (o *options) readGuards(ctx context.Context) ([]guard, error) {
	planeGuard, err := kube.Get(ctx, o.PlaneGuard.PlaneGuards().Get, v1alpha1.PlaneGuardName)
	if err != nil && !o.IsMissingCRD(ctx, err, "planeguards") {
		return nil, fmt.Errorf("reading the PlaneGuard: %w", err)
	} else if planeGuard == nil {
		return nil, errNotInstalled
	}
	guards := kube.Map(planeGuard.Status.Guards, func(reported v1alpha1.GuardStatus) guard {
		return guard{namespace: reported.Namespace, name: reported.Name, reported: reported}
	})
	for _, entry := range planeGuard.Spec.Guards {
		wanted, _ := guardset.ConfigOf(entry, "any-image", nil) // The operator reports an invalid entry.
		isEntry := func(g guard) bool { return g.namespace == wanted.Namespace && g.name == entry.Name }
		i := slices.IndexFunc(guards, isEntry)
		if i < 0 {
			i, guards = len(guards), append(guards, guard{namespace: wanted.Namespace, name: entry.Name})
		}
		guards[i].selectors = wanted.MemberSelectors()
	}
	for i := range guards {
		g := &guards[i]
		g.Client = turn.NewClient(o.Kube, config.Guard{Name: g.name, Namespace: g.namespace})
		g.Progress = o.progress
		g.turns, err = g.List(ctx)
		if kube.IgnoreNotFound(err, g.Guard.BudgetName()) != nil {
			return nil, fmt.Errorf("reading the locks of guard %s: %w", g.name, err)
		}
		g.hasBudget = err == nil
	}
	slices.SortFunc(guards, func(a, b guard) int {
		return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.name, b.name))
	})
	return guards, nil
}

func (o *options) getNode(ctx context.Context) (node *corev1.Node, _ error) {
	err := o.retry(ctx, o.timeout, func(ctx context.Context) (err error) {
		node, err = o.Kube.CoreV1().Nodes().Get(ctx, o.request.Node, metav1.GetOptions{})
		return err
	})
	if kube.IsNotFound(err, o.request.Node) {
		err = fmt.Errorf("%w; check the name, and that the kubeconfig selects the right cluster", err)
	}
	return node, err
}

// findMember returns an error unless it is known which locks the node needs.
func (o *options) findMember(ctx context.Context) (m member, err error) {
	name := o.request.Node
	if m.node, err = o.getNode(ctx); err != nil {
		return m, err
	}
	var all []guard
	err = o.retry(ctx, o.timeout, func(ctx context.Context) (err error) {
		all, err = o.readGuards(ctx)
		return err
	})
	if err != nil {
		return m, err
	}
	for _, g := range all {
		switch covers := g.covers(m.node); {
		case covers && !g.hasBudget:
			return m, fmt.Errorf("guard %s has no budget, so it cannot lock; planeguard status says why", g.name)
		case covers:
			m.guards = append(m.guards, g)
		case status.MissesAVoter(g.reported):
			return m, fmt.Errorf("one of etcd's voters may run on %s: %s", name, g.reported.Unverified)
		}
	}
	if len(m.guards) == 0 && kube.RunsControlPlaneOrEtcd(m.node) {
		return m, fmt.Errorf("no guard covers control-plane node %s; add one to spec.guards of the PlaneGuard", name)
	}
	return m, nil
}

// lockMember returns nil once every guard has granted the lock, and says so on out.
func (o *options) lockMember(ctx context.Context, m member, out io.Writer) error {
	node := o.request.Node
	if len(m.guards) == 0 {
		fmt.Fprintf(out, "%s is a member of no guard, and needs no lock.\n", node)
		return nil
	}
	for deadline := time.Now().Add(o.timeout); ; {
		o.request.ID = turn.NewID()
		granted, refusal := o.lockEach(ctx, m.guards, deadline)
		if refusal == nil {
			fmt.Fprintf(out, "%s is locked for %s.\n", node, o.request.Owner)
			return nil
		}
		triesAgain := len(granted) > 0 && o.giveBack(ctx, granted) == nil &&
			time.Until(deadline) > drainsTurn && controller.Sleep(ctx, drainsTurn)
		if !triesAgain {
			return fmt.Errorf("%s is not locked: %w", node, refusal)
		}
	}
}

// lockEach stops at the first guard that does not grant the lock.
func (o *options) lockEach(ctx context.Context, guards []guard, deadline time.Time) (granted []guard, _ error) {
	for i, g := range guards {
		patience := max(time.Until(deadline), 0)
		if i > 0 {
			patience = min(patience, nextGuardPatience)
		}
		if err := g.Begin(ctx, o.request, patience); err != nil {
			return guards[:i], err
		}
	}
	return guards, nil
}

// giveBack leaves locks under which nothing has been done as this call found them.
func (o *options) giveBack(ctx context.Context, guards []guard) (err error) {
	for _, g := range guards {
		withdraw := func(ctx context.Context) error { return g.Withdraw(ctx, o.request) }
		err = cmp.Or(err, o.retry(context.WithoutCancel(ctx), giveBackPatience, withdraw))
	}
	return err
}

// findLocks returns the guards under which the node is locked now. A lock moves when its guard is replaced.
func (o *options) findLocks(ctx context.Context, patience time.Duration) (locked []guard, _ error) {
	err := o.retry(ctx, patience, func(ctx context.Context) error {
		guards, err := o.readGuards(ctx)
		locked = kube.Filter(guards, func(g guard) bool { return g.turns.IsLocked(o.request.Node) })
		return cmp.Or(err, cmp.Or(kube.Map(guards, guard.checkBudget)...))
	})
	return locked, err
}

// endLock ends the lock under whichever guards have it now.
func (o *options) endLock(ctx context.Context, patience time.Duration) error {
	locked, err := o.findLocks(ctx, patience)
	return cmp.Or(err, o.endLocks(ctx, locked, patience))
}

func (o *options) endLocks(ctx context.Context, guards []guard, patience time.Duration) (err error) {
	for _, g := range guards {
		err = cmp.Or(err, o.retry(ctx, patience, func(ctx context.Context) error { return g.End(ctx, o.request) }))
	}
	return err
}

// awaitFreed returns nil once the node has none of the awaited locks.
func (o *options) awaitFreed(ctx context.Context, isAwaited func(turn.Turn) bool) error {
	return turn.Poll(ctx, func() time.Duration { return o.timeout }, o.progress, func() error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		guards, err := o.readGuards(ctx)
		for _, g := range guards {
			switch lock := kube.Find(g.turns.Of(o.request.Node, turn.Lock), isAwaited); {
			case g.checkBudget() != nil:
				return g.checkBudget()
			case lock.Phase == "":
			case lock.WaitingFor == "":
				return turn.ErrNoAnswer
			default:
				return turn.RefusedError{Why: lock.WaitingFor}
			}
		}
		return err
	})
}

// awaitReturn waits until the locks that this call has ended have been freed. It says on out how that went.
func (o *options) awaitReturn(ctx context.Context, out io.Writer) error {
	isAwaited := func(t turn.Turn) bool {
		return t.Phase == turn.Ended && t.Owner == o.request.Owner && (o.request.ID == "" || t.ID == o.request.ID)
	}
	if err := o.awaitFreed(ctx, isAwaited); err != nil {
		return fmt.Errorf("%s is not back, and stays locked until it is: %w", o.request.Node, err)
	}
	fmt.Fprintf(out, "The lock of %s is freed.\n", o.request.Node)
	return nil
}

// retry outlasts an API server that goes down with the member.
func (o *options) retry(ctx context.Context, patience time.Duration, try func(context.Context) error) error {
	return turn.Poll(ctx, func() time.Duration { return patience }, o.progress, func() error {
		ctx, cancel := context.WithTimeout(ctx, readTimeout)
		defer cancel()
		err := try(ctx)
		if turn.IsRefused(err) || errors.Is(err, errNotInstalled) || kube.IsNotFound(err, o.request.Node) ||
			errors.Is(err, roll.ErrChanged) || errors.Is(err, roll.ErrUnreadable) ||
			o.Namespace != "" && kube.IsNotFound(err, o.Namespace) || o.PluginError() != nil {
			return turn.Final(err)
		}
		return err
	})
}
