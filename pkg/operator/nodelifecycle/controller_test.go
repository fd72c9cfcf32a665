package nodelifecycle

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	operatorapply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// testCluster runs the controller in a synctest bubble. The provider finds the machine of each Ready Node alone.
type testCluster struct {
	t       *testing.T
	client  *fake.Clientset
	deps    Dependencies
	summary atomic.Pointer[Summary]
}

func newTestCluster(t *testing.T, objects ...runtime.Object) *testCluster {
	c := &testCluster{t: t, client: fake.NewSimpleClientset(append(objects, readyNode("live"))...)}
	// The fake sets no resource version, by which the budget knows that its ConfigMap exists.
	c.client.PrependReactor("create", "configmaps", func(action clienttesting.Action) (bool, runtime.Object, error) {
		action.(clienttesting.CreateAction).GetObject().(*corev1.ConfigMap).ResourceVersion = "1"
		return false, nil, nil
	})
	c.deps.Client = c.client
	c.deps.OnSummary = func(summary Summary) { c.summary.Store(&summary) }
	c.deps.Provider = ProviderFunc(func(_ context.Context, node *corev1.Node) (State, error) {
		if node.Status.Conditions[0].Status == corev1.ConditionTrue {
			return Present, nil
		}
		return Gone, nil
	})
	return c
}

func readyNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// oldLostNode is old enough by the bubble's clock.
func oldLostNode() *corev1.Node {
	node := lostNode()
	node.CreationTimestamp.Time = time.Now().Add(-time.Hour)
	return node
}

func (c *testCluster) start() {
	ctx, cancel := context.WithCancel(c.t.Context())
	factory := informers.NewSharedInformerFactory(c.client, 0)
	c.deps.Nodes = factory.Core().V1().Nodes()
	controller, err := New(Config{}, c.deps)
	require.NoError(c.t, err)
	factory.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx, 1) })
	c.t.Cleanup(func() {
		cancel()
		running.Wait()
		factory.Shutdown()
	})
}

// answerAsProxy answers the request as client-go does for a 404 with no Status in its body, until stop is called.
func (c *testCluster) answerAsProxy(verb, resource, name string) (stop func()) {
	var stopped atomic.Bool
	err := apierrors.NewGenericServerResponse(http.StatusNotFound, verb, schema.GroupResource{Resource: resource}, name, "404 page not found", 0, true)
	c.client.PrependReactor(verb, resource, func(clienttesting.Action) (bool, runtime.Object, error) { return !stopped.Load(), nil, err })
	return func() { stopped.Store(true) }
}

func (c *testCluster) stored(resource, namespace, name string) runtime.Object {
	object, _ := c.client.Tracker().Get(corev1.SchemeGroupVersion.WithResource(resource), namespace, name)
	return object
}

func TestAProxys404BlocksTheDeletionAndIsReported(t *testing.T) {
	for _, request := range []struct{ verb, resource, name string }{
		{"get", "leases", "w1"}, {"get", "configmaps", "planeguard-node-cleanup"}, {"get", "nodes", "w1"}, {"delete", "nodes", "w1"},
	} {
		t.Run(request.verb+" "+request.resource, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newTestCluster(t, oldLostNode())
				stop := c.answerAsProxy(request.verb, request.resource, request.name)
				c.start()
				time.Sleep(95 * time.Second)
				require.NotNil(t, c.stored("nodes", "", "w1"), "the Node was deleted")
				status := c.summary.Load().Nodes[0]
				require.Equal(t, ReasonRequestFailing, status.Reason)
				require.Contains(t, status.Message, "HTTP 404")

				stop()
				time.Sleep(95 * time.Second)
				require.Nil(t, c.stored("nodes", "", "w1"))
			})
		})
	}
}

func TestRemovingTheTaintIsRetriedAfterAProxys404(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := readyNode("back")
		node.Spec.Taints = []corev1.Taint{shutdownTaint}
		c := newTestCluster(t, node)
		stop := c.answerAsProxy("patch", "nodes", "back")
		c.start()
		time.Sleep(5 * time.Second)
		stop()
		time.Sleep(time.Minute)
		require.Empty(t, c.stored("nodes", "", "back").(*corev1.Node).Spec.Taints)
	})
}

func TestRemovingTheBudgetIsRetriedAfterAProxys404(t *testing.T) {
	for _, verb := range []string{"get", "delete"} {
		synctest.Test(t, func(t *testing.T) {
			const name = "planeguard-node-cleanup"
			c := newTestCluster(t, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}})
			c.deps.Operator = newTestOperator(operatorv1.Removed)
			stop := c.answerAsProxy(verb, "configmaps", name)
			c.start()
			time.Sleep(5 * time.Second)
			stop()
			time.Sleep(2 * time.Minute)
			require.Nil(t, c.stored("configmaps", "kube-system", name), verb)
		})
	}
}

// testOperator lists each status of Degraded that is written.
type testOperator struct {
	v1helpers.OperatorClient
	mu       sync.Mutex
	degraded []operatorv1.ConditionStatus
}

func newTestOperator(state operatorv1.ManagementState, reported ...operatorv1.OperatorCondition) *testOperator {
	spec, status := &operatorv1.OperatorSpec{ManagementState: state}, &operatorv1.OperatorStatus{Conditions: reported}
	return &testOperator{OperatorClient: v1helpers.NewFakeOperatorClient(spec, status, nil)}
}

func (o *testOperator) ApplyOperatorStatus(_ context.Context, _ string, status *operatorapply.OperatorStatusApplyConfiguration) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, condition := range status.Conditions {
		if *condition.Type == "NodeCleanupDegraded" {
			o.degraded = append(o.degraded, *condition.Status)
		}
	}
	return nil
}

func (o *testOperator) written() []operatorv1.ConditionStatus {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.degraded
}

func TestANewLeaderKeepsDegradedWhileTheFaultLasts(t *testing.T) {
	for name, test := range map[string]struct {
		reason, message string
		want            operatorv1.ConditionStatus
	}{
		"the first release's message": {"ProviderFailing", "Node w1: The provider cannot tell whether its machine exists: test failure", operatorv1.ConditionTrue},
		"any other message":           {"ProviderFailing", "reworded", operatorv1.ConditionTrue},
		"another fault must last":     {"ConditionalFailed", "reworded", operatorv1.ConditionFalse},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				operator := newTestOperator(operatorv1.Managed, operatorv1.OperatorCondition{
					Type: "NodeCleanupDegraded", Status: operatorv1.ConditionTrue, Reason: test.reason, Message: test.message,
				})
				c := newTestCluster(t, oldLostNode())
				c.deps.Operator = operator
				c.deps.Provider = ProviderFunc(func(ctx context.Context, _ *corev1.Node) (State, error) {
					<-ctx.Done()
					return "", errTest
				})
				c.start()
				time.Sleep(90 * time.Second)
				require.NotEmpty(t, operator.written())
				for _, status := range operator.written() {
					require.Equal(t, test.want, status)
				}
				time.Sleep(time.Minute)
				written := operator.written()
				require.Equal(t, operatorv1.ConditionTrue, written[len(written)-1])
			})
		})
	}
}

func TestStoppingBeforeTheCachesSyncLeavesNoGoroutine(t *testing.T) {
	// synctest fails the test if a goroutine of the bubble is left.
	synctest.Test(t, func(t *testing.T) {
		c := newTestCluster(t, oldLostNode())
		c.deps.Nodes = informers.NewSharedInformerFactory(c.client, 0).Core().V1().Nodes()
		controller, err := New(Config{}, c.deps)
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 11*time.Minute)
		defer cancel()
		controller.Run(ctx, 1)
		require.Nil(t, c.summary.Load(), "an empty cache was reported as a healthy cluster")
	})
}
