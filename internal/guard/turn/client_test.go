package turn

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// server keeps one budget.
type server struct {
	record Record
	// beforeGet may change the record, as the controller does, or fail the request.
	beforeGet func() error
	conflicts int
}

func (s *server) Get(context.Context, string, metav1.GetOptions) (*policyv1.PodDisruptionBudget, error) {
	if s.beforeGet != nil {
		if err := s.beforeGet(); err != nil {
			return nil, err
		}
	}
	return budgetWith(s.record.Encode()), nil
}

func (s *server) Update(_ context.Context, budget *policyv1.PodDisruptionBudget, _ metav1.UpdateOptions) (_ *policyv1.PodDisruptionBudget, err error) {
	if s.conflicts--; s.conflicts >= 0 {
		return nil, apierrors.NewConflict(policyv1.Resource("poddisruptionbudgets"), budget.Name, errors.New("modified"))
	}
	s.record, err = Read(budget, nil)
	return budget, err
}

func (s *server) client() Client {
	getAccount := func(context.Context, string, metav1.GetOptions) (*corev1.ServiceAccount, error) {
		return accountWith(""), nil
	}
	return Client{Budgets: s, GetAccount: getAccount, Now: time.Now}
}

func TestBegin(t *testing.T) {
	const s = time.Second
	var (
		refused   = Turn{Phase: Waiting, WaitingFor: "m2 is down"}
		unknown   = Turn{Phase: Waiting, WaitingFor: "etcd is not seen", Unverified: true}
		preparing = Turn{Phase: Preparing, WaitingFor: "an address"}
		granted   = Turn{Phase: Granted, GrantedAt: new(metav1.NewTime(start))}
		outage    = Turn{}
	)
	// Each answer holds from its time on.
	type answers []struct {
		from time.Duration
		Turn
	}
	for name, test := range map[string]struct {
		patience time.Duration
		answers  answers
		want     string
		takes    time.Duration
	}{
		"a no ends a call with no patience":           {0, answers{{0, refused}}, "no: m2 is down", 0},
		"what cannot be seen is not a no":             {0, answers{{0, unknown}}, "unknown: etcd is not seen", 0},
		"nor is a controller that does not answer":    {0, nil, "unknown: " + ErrNoAnswer.Error(), answerTimeout},
		"a patient call waits for its turn":           {time.Hour, answers{{0, refused}, {300 * s, granted}}, "yes", 300 * s},
		"and outlasts an outage, and asks again":      {time.Hour, answers{{0, refused}, {10 * s, outage}, {20 * s, granted}}, "yes", 21 * s},
		"but no longer than it was told to":           {21 * s, answers{{0, refused}}, "no: m2 is down", 21 * s},
		"a turn that comes in the last second counts": {21 * s, answers{{0, refused}, {20*s + s/2, preparing}, {50 * s, granted}}, "yes", 50 * s},
		"a request may fail while an address moves":   {0, answers{{0, preparing}, {2 * s, outage}, {4 * s, granted}}, "yes", 4 * s},
		"a preparation can end in a no":               {0, answers{{0, preparing}, {5 * s, refused}}, "no: m2 is down", 5 * s},
		"it is not waited for without end":            {0, answers{{0, preparing}}, "unknown: the lock is being prepared: an address", answerTimeout + MaxPreparation},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api, began := &server{}, time.Now()
				api.beforeGet = func() (err error) {
					for _, answer := range test.answers {
						if len(api.record) == 0 || time.Since(began) < answer.from {
							break
						}
						if err = errors.New("connection refused"); answer.Phase != "" {
							answer.Request, answer.RenewedAt = api.record[0].Request, api.record[0].RenewedAt
							api.record[0], err = answer.Turn, nil
							require.False(t, answer.Lapsed(time.Now()), "the request was not renewed")
						}
					}
					return err
				}
				got := "yes"
				if err := api.client().Begin(t.Context(), Request{Node: "m1", Owner: "alice"}, test.patience); IsRefused(err) {
					got = "no: " + err.Error()
				} else if err != nil {
					got = "unknown: " + err.Error()
				}
				require.Equal(t, test.want, got)
				require.InDelta(t, test.takes, time.Since(began), float64(lastPause))
				require.Equal(t, got == "yes", len(api.record.Of("m1", Lock)) > 0, "only a lock that is granted may stay")
			})
		})
	}
}

func TestAGrantFromBeforeAnOutageIsNoYes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, began, w := &server{}, time.Now(), newWorld()
		api.beforeGet = func() error {
			// The lock is granted at once. Then m2 fails, and takes the owner's API server with it for ten seconds.
			w.record = api.record
			w.step()
			w.step()
			api.record = kube.Map(w.record, func(t Turn) Turn { t.WaitingFor = string(t.Awaits); return t })
			if w.m2.Healthy = len(w.record) == 0; !w.m2.Healthy && time.Since(began) < 10*time.Second {
				return errors.New("connection refused")
			}
			return nil
		}
		err := api.client().Begin(t.Context(), Request{Node: "m1", Owner: "alice"}, 0)
		require.Equal(t, RefusedError{string(AwaitsRule)}, err)
		require.False(t, api.record.IsLocked("m1"))
	})
}

func TestAnOwnerChangesOnlyWhatIsItsOwn(t *testing.T) {
	ctx, request := t.Context(), func(owner string) Request { return lock(owner, Waiting).Request }
	both := Record{lock("alice/1", Granted), lock("alice/2", Granted), lock("bob/3", Waiting)}
	takenUp := lock("alice/2", Granted)
	takenUp.Replaced = new(lock("alice/1", Ended))
	for name, test := range map[string]struct {
		before Record
		call   func(Client) error
		want   string
	}{
		"a run ends its own lock": {both, func(c Client) error { return c.End(ctx, request("alice/2")) },
			"m1 alice/1 Granted, m1 alice/2 Ended, m1 bob/3 Waiting"},
		"an end with no ID ends all of its owner's": {both, func(c Client) error { return c.End(ctx, request("alice")) },
			"m1 alice/1 Ended, m1 alice/2 Ended, m1 bob/3 Waiting"},
		"another owner is refused": {both, func(c Client) error { return c.End(ctx, request("bob")) },
			"m1 is locked for maintenance by alice"},
		"it is no error if there is no lock": {nil, func(c Client) error { return c.End(ctx, request("bob")) }, ""},
		"force frees the locks, and leaves the queue": {both, func(c Client) error { return c.Free(ctx, "m1") },
			"m1 alice/1 Freed, m1 alice/2 Freed, m1 bob/3 Waiting"},
		"a request is withdrawn": {both, func(c Client) error { return c.Withdraw(ctx, request("bob/3")) },
			"m1 alice/1 Granted, m1 alice/2 Granted"},
		"a grant that is withdrawn gives back the lock that it replaced": {Record{takenUp}, func(c Client) error {
			return c.Withdraw(ctx, request("alice/2"))
		}, "m1 alice/2 Freed, m1 alice/1 Ended"},
		"a renewal does not bring back a lock that is lost": {nil, func(c Client) error {
			_, err := c.Renew(ctx, request("alice/1"))
			return err
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			api := &server{record: test.before, conflicts: 2}
			if err := test.call(api.client()); err != nil {
				require.Equal(t, RefusedError{test.want}, err)
			} else {
				require.Equal(t, test.want, api.record.text())
			}
		})
	}
}
