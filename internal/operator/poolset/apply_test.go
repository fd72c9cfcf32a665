package poolset

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/generated/clientset/versioned"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

func TestProxysNotFoundIsNoDeletion(t *testing.T) {
	planeGuard := &v1alpha1.PlaneGuard{ObjectMeta: metav1.ObjectMeta{Name: "cluster", UID: "this"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(planeGuard)
	}))
	defer server.Close()
	recorder := events.NewInMemoryRecorder("test", clock.RealClock{})
	client := versioned.NewForConfigOrDie(&rest.Config{Host: server.URL})
	c := &Controller{deps: Dependencies{Client: client, Recorder: recorder, Config: vip.Config{Namespace: "x"}}}
	pools := []*v1alpha1.VirtualIPPool{{ObjectMeta: metav1.ObjectMeta{
		Namespace: "x", Name: "old", Annotations: map[string]string{kube.ListedByAnnotation: "this"},
	}}}

	err := c.apply(t.Context(), planeGuard, decide(c.deps.Config, planeGuard, nil, pools))
	require.Empty(t, recorder.Events())
	require.ErrorContains(t, err, "pool old")
}

func TestFailingWritesSetDegradedAfterTheGraceOrIfAlreadyReported(t *testing.T) {
	planeGuard, refused, begin := &v1alpha1.PlaneGuard{}, errors.New("refused"), time.Unix(1000, 0)
	degraded, m := degradedOf(planeGuard, plan{}, refused, controller.Timers{}, begin)
	require.Equal(t, conditions.AsExpected, degraded[0].Reason)
	degraded, _ = degradedOf(planeGuard, plan{}, refused, m, begin.Add(failureGrace))
	require.Equal(t, "WriteFailing", degraded[0].Reason)

	planeGuard.Status.Conditions = degraded
	degraded, _ = degradedOf(planeGuard, plan{}, refused, controller.Timers{}, begin)
	require.Equal(t, operatorv1.ConditionTrue, degraded[0].Status, "a new leader has waited again")
}
