package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

// statusResponse is an API server's error.
func statusResponse(code int, reason metav1.StatusReason) *http.Response {
	body := fmt.Sprintf(`{"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": %q, "message": "no", "code": %d}`, reason, code)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

func TestGuardNeverReportsAHoldThatWasNotWritten(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	var refusing atomic.Bool
	l.intercept = func(request *http.Request) *http.Response {
		if refusing.Load() && request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/poddisruptionbudgets/") {
			return statusResponse(http.StatusServiceUnavailable, metav1.StatusReasonServiceUnavailable)
		}
		return nil
	}
	l.start(withActiveProbe)
	l.AwaitBudget(2, 3)
	l.AwaitCondition("ServerGuardDrainAllowed", yes)

	refusing.Store(true)
	l.members[0].operand.HideFromOperator(true)
	l.AwaitCondition("ServerGuardDrainAllowed", no, l.a)
	l.RequireEvictable(true, l.b)
	conditions, err := l.Conditions()
	require.NoError(t, err)
	require.NotContains(t, v1helpers.FindOperatorCondition(conditions, "ServerGuardDrainAllowed").Message, "held")
	l.AwaitCondition("ServerGuardProtected", no, "BudgetNotUpdated")

	refusing.Store(false)
	l.AwaitCondition("ServerGuardProtected", yes)
	l.RequireEvictable(false, l.b)
}

func TestBrief403sSetNoDegraded(t *testing.T) {
	t.Parallel()
	for _, resource := range []string{"poddisruptionbudgets", "pods"} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			l := newLibrary(t)
			began := sync.OnceValue(time.Now)
			l.intercept = func(request *http.Request) *http.Response {
				creates := request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/"+resource)
				if creates && time.Since(began()) < 900*time.Millisecond {
					return statusResponse(http.StatusForbidden, metav1.StatusReasonForbidden)
				}
				return nil
			}
			l.start()
			l.AwaitBudget(2, 3)
			for _, event := range l.events.Events() {
				require.NotEqual(t, corev1.EventTypeWarning, event.Type, "Degraded was set: %s", event.Message)
			}
		})
	}
}

func TestHoldDoesNotWaitForASyncThatIsStuck(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	var hanging, stuck atomic.Bool
	l.intercept = func(request *http.Request) *http.Response {
		if hanging.Load() && request.URL.Path == "/api/v1/nodes" && request.URL.Query().Get("watch") == "" {
			stuck.Store(true)
			<-t.Context().Done() // Not even cancelling the request ends it.
		}
		return nil
	}
	l.start(withActiveProbe)
	l.AwaitBudget(2, 3)
	hanging.Store(true)
	l.Run("patch", "serviceaccount", "-n", l.Namespace, "server-guard", "-p", `{"automountServiceAccountToken": true}`)
	cluster.Eventually(t, func() error { return cluster.Expect(stuck.Load(), "no sync has begun") })

	l.members[0].operand.HideFromOperator(true)
	l.AwaitBudget(2, 2)
}

func TestSomeoneElsesServiceAccountIsNeitherChangedNorDeleted(t *testing.T) {
	t.Parallel()
	l := newLibrary(t)
	accounts := l.Kube.CoreV1().ServiceAccounts(l.Namespace)
	theirs, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "server-guard"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	requireUntouched := func() {
		t.Helper()
		now, err := accounts.Get(t.Context(), theirs.Name, metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, theirs, now)
	}

	l.start()
	l.AwaitBudget(2, 3)
	requireUntouched()
	l.AwaitCondition("ServerGuardDegraded", yes, "NameTaken", "ServiceAccount")

	l.stop()
	require.NoError(t, guard.Remove(t.Context(), l.Kube, l.events, l.Namespace, l.Name))
	requireUntouched()
}
