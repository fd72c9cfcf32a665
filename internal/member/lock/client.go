package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// The pause between two looks at the budget grows from the first to the second.
	firstPause, lastPause = 50 * time.Millisecond, time.Second
	// requestTimeout lets a request to an API server that has died be sent again well within RequestLifetime.
	requestTimeout = 5 * time.Second
	renewEvery     = RequestLifetime / 3
	// answerTimeout is how long a caller that will not wait still gives the controller. It outlasts a change of leader.
	answerTimeout = 20 * time.Second
	// forbiddenTimeout outlasts the 403s of an API server that has just started.
	forbiddenTimeout = 10 * time.Second
	// MaxPreparation is how long the controller waits for virtual IPs to move, before it leaves them to fail over.
	MaxPreparation = 30 * time.Second
)

// Budgets is the part of a typed client that a Client uses.
type Budgets interface {
	Get(context.Context, string, metav1.GetOptions) (*policyv1.PodDisruptionBudget, error)
	Update(context.Context, *policyv1.PodDisruptionBudget, metav1.UpdateOptions) (*policyv1.PodDisruptionBudget, error)
}

// Client asks for and ends the locks of one guard. Every call can be repeated, also after a crash.
type Client struct {
	Budgets Budgets
	// Budget is the name of the guard's.
	Budget string
	// Progress, if set, is called while a call waits, with what it waits for.
	Progress func(string)
}

// RefusedError is a no. Any other error of a Client means that the answer is not known.
type RefusedError struct{ Why string }

func (e RefusedError) Error() string { return e.Why }

// IsRefused reports whether the error is a [RefusedError].
func IsRefused(err error) bool {
	_, refused := errors.AsType[RefusedError](err)
	return refused
}

// ErrNoAnswer means that the controller has not looked at a lock since its owner changed it.
var ErrNoAnswer = errors.New("the guard's controller has not answered; check that the operator runs and is Managed")

// Begin returns nil once the owner has the lock. It waits for as long as patience for its turn, and with no patience
// only for the controller's answer. Unless the lock is granted, the request is withdrawn.
func (c Client) Begin(ctx context.Context, request Request, patience time.Duration) error {
	if err := request.Validate(); err != nil {
		return err
	}
	var grace time.Duration
	var recorded bool
	err := Poll(ctx, func() time.Duration { return patience + grace }, c.Progress, func() error {
		l, err := c.Ask(ctx, request)
		recorded = recorded || err == nil
		switch {
		case err != nil:
			return err
		case l.Phase == Granted:
			return nil
		case l.Phase == Preparing:
			grace = answerTimeout + MaxPreparation
			return fmt.Errorf("the lock is being prepared: %s", l.WaitingFor)
		case l.WaitingFor == "":
			grace = max(answerTimeout-patience, 0)
			return ErrNoAnswer
		}
		grace = 0
		if l.Unverified {
			return errors.New(l.WaitingFor)
		}
		return RefusedError{l.WaitingFor}
	})
	if err == nil {
		return nil
	}
	// The grant may have come this very moment, and is then given back too. A request that stays behind expires.
	_, _ = c.change(context.WithoutCancel(ctx), func(all Locks) (Locks, error) {
		l := all.Of(request.Node)
		if l.Owner != request.Owner || !l.Pending() && !recorded {
			return all, nil
		}
		return all.Withdrawn(request.Node), nil
	})
	return err
}

// Ask records or renews a request, and returns its lock as that is now.
func (c Client) Ask(ctx context.Context, request Request) (Lock, error) {
	all, err := c.change(ctx, func(all Locks) (Locks, error) {
		l := all.Of(request.Node)
		switch {
		case l.Phase != "" && l.Owner != request.Owner && l.Held():
			return nil, RefusedError{l.Describe()}
		case l.Phase != "" && l.Owner != request.Owner:
			return nil, RefusedError{fmt.Sprintf("%s has asked for the lock of %s first", l.Owner, l.Node)}
		case l.Phase == "" || l.Phase == Ended:
			l = l.In(Waiting)
			l.RenewedAt = metav1.Now()
		case l.Pending() && time.Since(l.RenewedAt.Time).Abs() > renewEvery:
			l.RenewedAt = metav1.Now()
		}
		l.Node, l.Owner, l.Reason = request.Node, request.Owner, cmp.Or(request.Reason, l.Reason)
		// No reboot is expected of a request that is never granted, and a repeated call forgets none.
		if l.Phase == Granted {
			l.Reboot, l.EndsAtReboot = l.Reboot || request.Reboot, request.EndsAtReboot
		}
		return all.With(l), nil
	})
	return all.Of(request.Node), err
}

// End says that the owner is done. The controller frees the lock when the member is back. It is no error if the node
// has no lock. Unless reboot is nil, it replaces what the request said.
func (c Client) End(ctx context.Context, node, owner string, reboot *bool) error {
	_, err := c.change(ctx, func(all Locks) (Locks, error) {
		l := all.Of(node)
		switch {
		case l.Phase == "" || l.Owner != owner && !l.Held():
			return all, nil
		case l.Owner != owner:
			return nil, RefusedError{l.Describe()}
		case reboot != nil:
			l.Reboot = *reboot
		}
		if l.Phase == Ended {
			return all.With(l), nil
		}
		return all.With(l).Withdrawn(node), nil
	})
	return kube.IgnoreNotFound(err, c.Budget)
}

// Free removes the node's lock, whoever owns it and whatever the state of the member.
func (c Client) Free(ctx context.Context, node string) error {
	_, err := c.change(ctx, func(all Locks) (Locks, error) { return all.Without(node), nil })
	return kube.IgnoreNotFound(err, c.Budget)
}

// List returns the guard's locks and requests.
func (c Client) List(ctx context.Context) (Locks, error) {
	return c.change(ctx, func(all Locks) (Locks, error) { return all, nil })
}

// Poll tries until it succeeds or the time is up, and returns the last error. API servers come and go during
// maintenance, so the only error that ends it early is a lasting lack of rights. progress may be nil.
func Poll(ctx context.Context, limit func() time.Duration, progress func(string), try func() error) error {
	began := time.Now()
	permitted := began
	for pause := firstPause; ; pause = min(pause*5/4, lastPause) {
		err := try()
		if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
			permitted = time.Now()
		}
		if err == nil || time.Since(began) >= limit() || time.Since(permitted) > forbiddenTimeout {
			return err
		}
		// The controller usually answers within milliseconds.
		if progress != nil && ctx.Err() == nil && (!errors.Is(err, ErrNoAnswer) || pause == lastPause) {
			progress(err.Error())
		}
		if !controller.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// change stores what edit makes of the locks, unless that is no change. It starts again if the budget has changed.
func (c Client) change(ctx context.Context, edit func(Locks) (Locks, error)) (Locks, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		budget, err := c.Budgets.Get(ctx, c.Budget, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		before, err := Read(budget)
		if err != nil {
			return nil, err
		}
		after, err := edit(before)
		if err != nil || after.Encode() == before.Encode() {
			return after, err
		}
		budget = budget.DeepCopy()
		after.Write(&budget.ObjectMeta)
		_, err = c.Budgets.Update(ctx, budget, metav1.UpdateOptions{})
		if !apierrors.IsConflict(err) {
			return after, err
		}
	}
}
