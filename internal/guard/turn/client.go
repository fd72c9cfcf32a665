package turn

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// requestTimeout lets a request to an API server that has died be sent again well within RequestLifetime.
	requestTimeout = 5 * time.Second
	// answerTimeout is how long a caller that will not wait still gives the controller. It outlasts a change of leader.
	answerTimeout = 20 * time.Second
	// GrantLifetime is how old a grant may be when its owner learns of it. Whatever has kept the owner from the API for
	// longer may have been the failure of another member.
	GrantLifetime = 5 * time.Second
	renewalPeriod = 2 * time.Second
)

// Budgets is the part of a typed client that a Client uses.
type Budgets interface {
	Get(context.Context, string, metav1.GetOptions) (*policyv1.PodDisruptionBudget, error)
	Update(context.Context, *policyv1.PodDisruptionBudget, metav1.UpdateOptions) (*policyv1.PodDisruptionBudget, error)
}

// Client asks for and ends the locks of one guard. Every call can be repeated, also after a crash.
type Client struct {
	// Guard needs only what names the objects.
	Guard      config.Guard
	Budgets    Budgets
	GetAccount func(context.Context, string, metav1.GetOptions) (*corev1.ServiceAccount, error)
	// Now is the owner's clock.
	Now func() time.Time
	// Progress, if set, is called while a call waits, with what it waits for.
	Progress func(string)
}

// NewClient returns the client of the guard's record.
func NewClient(client kubernetes.Interface, guard config.Guard) Client {
	return Client{
		Guard: guard, Now: time.Now, Budgets: client.PolicyV1().PodDisruptionBudgets(guard.Namespace),
		GetAccount: client.CoreV1().ServiceAccounts(guard.Namespace).Get,
	}
}

// NewID returns a value for [Request.ID].
func NewID() string { return rand.Text()[:10] }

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

// Begin returns nil once the rule has said yes to this very request, whatever lock its owner had before. It waits for
// as long as patience for its turn, and with no patience only for the controller's answer. Unless the lock is granted,
// the request is withdrawn.
func (c Client) Begin(ctx context.Context, request Request, patience time.Duration) error {
	if err := request.Validate(); err != nil {
		return err
	}
	began := time.Now()
	limit, lastAnswered := patience, began
	var wasPreparing bool
	err := Poll(ctx, func() time.Duration { return limit }, c.Progress, func() error {
		asked := time.Now()
		t, err := c.Ask(ctx, request)
		if err == nil && t.Phase == Granted && time.Since(lastAnswered) > GrantLifetime {
			t, err = c.askAgain(ctx, request)
		}
		if err == nil {
			lastAnswered = asked
		}
		switch {
		case err != nil: // The limit stays, since a request can fail because the API's own address is moving.
			return err
		case t.Phase == Granted:
			return nil
		case t.Phase == Preparing:
			// Its turn has come, however late, so it gets the time that the controller needs.
			if !wasPreparing {
				limit = max(patience, min(time.Since(began), patience)+answerTimeout+MaxPreparation)
			}
			wasPreparing = true
			return errors.New(strings.TrimSuffix("the lock is being prepared: "+t.WaitingFor, ": "))
		case t.Phase != Waiting:
			limit = 0
			return RefusedError{"someone has ended the request"}
		case t.WaitingFor == "":
			limit = max(patience, answerTimeout)
			return ErrNoAnswer
		}
		limit, wasPreparing = patience, false
		if t.Unverified {
			return errors.New(t.WaitingFor)
		}
		return RefusedError{t.WaitingFor}
	})
	if err != nil {
		_ = c.Withdraw(context.WithoutCancel(ctx), request) // A request that stays behind expires.
	}
	return err
}

// Ask records or renews a request, and returns its turn as that is now.
func (c Client) Ask(ctx context.Context, request Request) (Turn, error) {
	return c.renewAs(ctx, request, func(t Turn) (Turn, bool) {
		if t.Phase == "" {
			return Turn{Request: request, Phase: Waiting}, true
		}
		return t, t.Pending() && t.RenewalIsDue(c.Now())
	})
}

// askAgain has the rule asked once more about a request that has been granted. The member counts as out meanwhile.
func (c Client) askAgain(ctx context.Context, request Request) (Turn, error) {
	return c.renewAs(ctx, request, func(t Turn) (Turn, bool) { return t.In(Waiting), t.Phase == Granted })
}

// Confirm is [Client.Begin] for a lock that has been granted, after work that took time and left the member up.
func (c Client) Confirm(ctx context.Context, request Request, patience time.Duration) error {
	if err := Poll(ctx, func() time.Duration { return patience }, c.Progress, func() error {
		_, err := c.askAgain(ctx, request)
		return err
	}); err != nil {
		return err
	}
	return c.Begin(ctx, request, patience)
}

// Renew shows that the process which has the lock is alive, and returns its turn. That is zero if it has gone.
func (c Client) Renew(ctx context.Context, request Request) (Turn, error) {
	return c.renewAs(ctx, request, func(t Turn) (Turn, bool) {
		return t, t.Held() && t.Phase != Ended && t.RenewalIsDue(c.Now())
	})
}

// KeepRenewing renews a lock that ends unless it is renewed, until the context ends. It ignores failures, since the
// member is not back before its work is over in any case.
func (c Client) KeepRenewing(ctx context.Context, request Request) {
	for controller.Sleep(ctx, renewalPeriod) {
		_, _ = c.Renew(ctx, request)
	}
}

// renewAs stores what next makes of the request's turn, with a new time of renewal, if next says that this is due. It
// returns the turn as it is afterwards.
func (c Client) renewAs(ctx context.Context, request Request, next func(Turn) (_ Turn, isDue bool)) (Turn, error) {
	record, err := c.change(ctx, func(record Record) (Record, error) {
		t, isDue := next(record.Find(request))
		if !isDue {
			return record, nil
		}
		t.RenewedAt = metav1.NewTime(c.Now())
		return record.With(t), nil
	})
	return record.Find(request), err
}

// Withdraw takes back a request under which nothing has been done, also if it has just been granted. If it has taken
// the place of an earlier lock of the owner, that is put back.
func (c Client) Withdraw(ctx context.Context, request Request) error {
	_, err := c.change(ctx, func(record Record) (Record, error) {
		switch t := record.Find(request); {
		case t.Phase == "" || t.Phase == Freed:
			return record, nil
		case t.Phase == Waiting && !t.Held():
			return record.Without(t), nil
		case t.Replaced != nil:
			return record.With(t.In(Freed)).With(*t.Replaced), nil
		default:
			return record.With(t.In(Freed)), nil
		}
	})
	return err
}

// End says that the work is done. The controller frees the lock when the member is back. A request with no ID stands
// for every lock that its owner has on the node. It is no error if there is none.
func (c Client) End(ctx context.Context, request Request) error {
	_, err := c.change(ctx, func(record Record) (Record, error) {
		locks := record.Of(request.Node, Lock)
		if held := locks.Held(); request.ID == "" && held.Held() && !locks.OwnedBy(request.Owner).Held().Held() {
			return nil, RefusedError{held.Describe()}
		}
		for _, t := range locks {
			if t.Held() && t.Phase != Ended && (t.Is(request) || request.ID == "" && t.Owner == request.Owner) {
				record = record.With(t.In(Ended))
			}
		}
		return record, nil
	})
	return err
}

// Abandon ends every lock that the owner has on the node, when the work is given up. A reboot that was announced is
// then only feared, for the request's SettleSeconds.
func (c Client) Abandon(ctx context.Context, request Request) error {
	_, err := c.change(ctx, func(record Record) (Record, error) {
		for _, t := range kube.Filter(record.Of(request.Node, Lock).OwnedBy(request.Owner), Turn.Held) {
			if t.Reboot {
				t.Reboot, t.SettleSeconds = false, max(t.SettleSeconds, request.SettleSeconds)
			}
			record = record.With(t.In(Ended))
		}
		return record, nil
	})
	return err
}

// Free ends the node's locks at once, whoever owns them and whatever the state of the member.
func (c Client) Free(ctx context.Context, node string) error {
	_, err := c.change(ctx, func(record Record) (Record, error) {
		for _, t := range record.Of(node, Lock) {
			if t.Held() {
				record = record.With(t.In(Freed))
			}
		}
		return record, nil
	})
	return err
}

// List returns the guard's turns and requests.
func (c Client) List(ctx context.Context) (Record, error) {
	record, err := c.change(ctx, func(record Record) (Record, error) { return record, nil })
	return kube.Filter(record, func(t Turn) bool { return t.Phase != Freed }), err
}

// change stores what edit makes of the record, unless that is no change. It starts again if the budget has changed.
func (c Client) change(ctx context.Context, edit func(Record) (Record, error)) (Record, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		budget, err := c.Budgets.Get(ctx, c.Guard.BudgetName(), metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		account, err := kube.Get(ctx, c.GetAccount, c.Guard.AccountName())
		if err != nil {
			return nil, err
		}
		before, err := Read(budget, account)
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
