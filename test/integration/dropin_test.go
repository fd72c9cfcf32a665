package integration

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	configclient "github.com/openshift/client-go/config/clientset/versioned"
	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/revisioncontroller"
	"github.com/openshift/library-go/pkg/operator/staticpod"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/consumer"
)

type whose bool

const ours, libraryGos whose = true, false

// component is an operator made with library-go's static pod builder, and either guard. library-go's counts every
// master of the cluster, so these tests take turns.
type component struct {
	cluster.Guard
	t       *testing.T
	members []member
	policy  *policyv1.UnhealthyPodEvictionPolicyType
	image   string
	// failing makes the conditional fail, which either guard reports as Degraded.
	failing atomic.Bool
	stop    func()
	events  events.InMemoryRecorder
	// managementState is shown to our guard in place of the resource's, whose CRD allows only Managed.
	managementState operatorv1.ManagementState
}

type withManagementState struct {
	v1helpers.OperatorClient
	state operatorv1.ManagementState
}

func (w withManagementState) GetOperatorState() (*operatorv1.OperatorSpec, *operatorv1.OperatorStatus, string, error) {
	_, status, version, err := w.OperatorClient.GetOperatorState()
	return &operatorv1.OperatorSpec{ManagementState: w.state}, status, version, err
}

func newComponent(t *testing.T, policy *policyv1.UnhealthyPodEvictionPolicyType) *component {
	c := &component{t: t, Guard: plane.Guard(t, newNamespace(t), "server"), policy: policy, image: oldImage, stop: func() {}}
	require.NoError(t, plane.Apply(t.Context(), consumer.Manifest(c.Namespace)))
	for _, suffix := range []string{"-a", "-b", "-c"} {
		c.members = append(c.members, addMember(t, c.Namespace, c.Namespace+suffix, map[string]string{"node-role.kubernetes.io/master": ""}))
	}
	t.Cleanup(func() { c.stop() })
	return c
}

// run replaces the operator, as an upgrade or a rollback would.
func (c *component) run(w whose) {
	c.t.Helper()
	c.stop()
	c.t.Setenv("OPERATOR_IMAGE", c.image)
	ctx, cancel := context.WithCancel(context.Background())
	operator, err := consumer.NewOperatorClient(ctx, plane.Config, c.Namespace)
	require.NoError(c.t, err)
	c.Conditions = func() ([]operatorv1.OperatorCondition, error) {
		_, status, _, err := operator.GetOperatorState()
		return ptr.Deref(status, operatorv1.OperatorStatus{}).Conditions, err
	}
	recorder, selector := events.NewInMemoryRecorder("test", clock.RealClock{}), labels.Set{"app": "server"}.AsSelector()
	c.events = recorder
	namespaced, clusterWide := v1helpers.NewKubeInformersForNamespaces(plane.Kube, "", c.Namespace), informers.NewSharedInformerFactory(plane.Kube, 0)
	shouldCreate := func() (bool, bool, error) {
		return true, true, cluster.Expect(!c.failing.Load(), "the topology is unknown")
	}
	port := map[whose]string{libraryGos: strconv.Itoa(operandPort)}[w]
	controllers, err := staticpod.NewBuilder(operator, plane.Kube, namespaced, clusterWide,
		configinformers.NewSharedInformerFactory(configclient.NewForConfigOrDie(plane.Config), 0), clock.RealClock{}).
		WithEvents(recorder).WithInstaller([]string{"installer"}).WithOperandPodLabelSelector(selector).
		WithRevisionedResources(c.Namespace, c.Name, []revisioncontroller.RevisionResource{{Name: "absent"}}, nil).
		WithPodDisruptionBudgetGuard("operator", "operator", port, "healthz", c.policy, shouldCreate).ToControllers()
	require.NoError(c.t, err)
	if w == ours {
		config := guard.DropInWithPolicy(c.Namespace, c.Name, c.image, selector, operandPort, "healthz", c.policy)
		config.MinReady, config.DegradedAfter = time.Second, time.Second
		controller, err := guard.New(config, guard.Dependencies{
			Client: kubernetes.NewForConfigOrDie(operatorConfig), Operator: withManagementState{operator, c.managementState},
			Recorder: recorder, Conditional: conditional.FromLibraryGo(shouldCreate),
		}.WithInformers(clusterWide, namespaced.InformersFor(c.Namespace)))
		require.NoError(c.t, err)
		controllers.WithController(controller, 1)
	}
	namespaced.Start(ctx.Done())
	clusterWide.Start(ctx.Done())
	var running sync.WaitGroup
	running.Go(func() { controllers.Start(ctx) })
	c.stop = func() {
		cancel()
		running.Wait()
	}
}

// awaitEach finds the guards by name, since library-go's lack our label.
func (c *component) awaitEach(check func(*corev1.Pod) bool) {
	c.t.Helper()
	for _, m := range c.members {
		cluster.Eventually(c.t, func() error {
			pod, err := c.Pod(m.Name)
			return errors.Join(err, cluster.Expect(err != nil || check(pod), "the guard on %s is not as wanted", m.Name))
		})
	}
	c.AwaitBudget(2, 3)
}

// uids changes if anything was deleted, however briefly.
func (c *component) uids() (uids []types.UID) {
	for _, uid := range strings.Fields(c.Run("get", "pdb", "-n", c.Namespace, "-o", "jsonpath={.items[*].metadata.uid}")) {
		uids = append(uids, types.UID(uid))
	}
	for _, m := range c.members {
		pod, err := c.Pod(m.Name)
		require.NoError(c.t, err)
		require.True(c.t, cluster.Ready(pod), pod.Name)
		uids = append(uids, pod.UID)
	}
	return uids
}

// handOver leaves the condition True, so that the successor shows that it has synced, and owns the same condition.
func (c *component) handOver(from, to whose) {
	c.t.Helper()
	before := c.uids()
	c.failing.Store(true)
	c.run(from)
	c.AwaitCondition("GuardControllerDegraded", yes, "the topology is unknown")
	c.stop()
	c.failing.Store(false)
	c.run(to)
	c.AwaitCondition("GuardControllerDegraded", no)
	cluster.Consistently(c.t, 3*time.Second, func() error {
		after := c.uids()
		return errors.Join(c.BudgetIs(2, 3), cluster.Expect(slices.Equal(before, after), "the budget and guards were %v, and are %v", before, after))
	})
	conditions, err := c.Conditions()
	require.NoError(c.t, err)
	for _, condition := range conditions {
		require.True(c.t, condition.Type == "GuardControllerDegraded" || !strings.Contains(condition.Type, "Guard"), condition.Type)
	}
	budget, err := c.Budget()
	require.NoError(c.t, err)
	require.Equal(c.t, &metav1.LabelSelector{MatchLabels: map[string]string{"app": "guard"}}, budget.Spec.Selector)
	require.Equal(c.t, c.policy, budget.Spec.UnhealthyPodEvictionPolicy)
}

func TestDropInTakesOverFromLibraryGoAndHandsBack(t *testing.T) {
	c := newComponent(t, new(policyv1.AlwaysAllow))
	c.run(libraryGos)
	c.AwaitBudget(2, 3)
	c.handOver(libraryGos, ours)

	// A guard of our own making is the same pod.
	node := c.members[0].Name
	theirs, err := c.Pod(node)
	require.NoError(t, err)
	c.RequireDrain(node)
	c.RequireDrainRefused(c.members[1].Name)
	c.Cordon(node, false)
	c.AwaitBudget(2, 3)
	made, err := c.Pod(node)
	require.NoError(t, err)
	require.Contains(t, made.Labels, guard.NameLabel)
	script := &theirs.Spec.Containers[0].Args[1]
	*script = regexp.MustCompile(`(?m)^#.*\n`).ReplaceAllString(*script, "")
	require.Equal(t, theirs.Spec, made.Spec)
	require.Subset(t, made.Labels, theirs.Labels)
	require.Subset(t, made.Annotations, theirs.Annotations)

	c.handOver(ours, libraryGos)
}

func TestLibraryGoTakesOverFromDropInAndHandsBackWithANewImage(t *testing.T) {
	c := newComponent(t, nil)
	c.run(ours)
	c.AwaitBudget(2, 3)
	c.handOver(ours, libraryGos)

	// library-go's own pods again, and then the swap as it really comes: with a new operator image.
	c.Run("delete", "pods", "-n", c.Namespace, "-l", "app=guard", "--wait=false")
	c.awaitEach(func(pod *corev1.Pod) bool { return cluster.Ready(pod) && pod.Labels[guard.NameLabel] == "" })
	budget, fewest := c.uids()[0], c.WatchFewestReady(t, c.Namespace, "app=guard")
	c.image = newImage
	c.run(ours)
	c.awaitEach(cluster.Runs(newImage))
	require.Equal(t, 2, fewest())
	require.Equal(t, budget, c.uids()[0])
	require.True(t, slices.ContainsFunc(c.events.Events(), func(event *corev1.Event) bool {
		return event.Reason == "RollingOut" && strings.Contains(event.Message, "Replacing the outdated guards")
	}), "no event tells of the rollout")
}

func TestDropInBehavesAsLibraryGosGuardDid(t *testing.T) {
	c := newComponent(t, nil)
	c.run(ours)
	c.AwaitBudget(2, 3)
	c.AwaitCondition("GuardControllerDegraded", no)
	conditions, err := c.Conditions()
	require.NoError(t, err)
	require.Empty(t, v1helpers.FindOperatorCondition(conditions, "GuardControllerDegraded").Message, "it would reach the ClusterOperator")

	for _, c.managementState = range []operatorv1.ManagementState{operatorv1.Removed, operatorv1.Unmanaged} {
		before := c.uids()
		c.run(ours)
		c.DeletePod(c.members[0].Name)
		c.awaitEach(cluster.Ready)
		require.Equal(t, before[0], c.uids()[0], "the budget was deleted")
	}

	// A new master has no operand yet. The others must stay, and it can go.
	late := addNode(t, c.Namespace+"-d", map[string]string{"node-role.kubernetes.io/master": ""})
	c.AwaitCondition("GuardControllerDegraded", yes, late.Name, "no operand pod")
	require.NotContains(t, c.Pods(), late.Name)
	c.AwaitBudget(3, 3)

	c.stop()
	require.NoError(t, guard.Remove(t.Context(), plane.Kube, events.NewInMemoryRecorder("test", clock.RealClock{}), c.Namespace, c.Name))
	c.AwaitGone()
	require.NotContains(t, c.Run("get", "serviceaccounts", "-n", c.Namespace), "guard-sa")
}

// The kubelet dies with the node, so the guard pod stays Ready, and library-go's guard would grant the drain.
func TestDropInWithItsDefaultsRefusesDrainsAfterAPowerCut(t *testing.T) {
	c := newComponent(t, nil)
	c.run(ours)
	c.awaitEach(cluster.Ready)
	dead, other := c.members[0], c.members[1].Name
	cluster.Eventually(t, func() error { return c.Evictable(other, true) })

	dead.Stop()
	cluster.Eventually(t, func() error { return c.Evictable(other, false) })
	pod, err := c.Pod(dead.Name)
	require.NoError(t, err)
	require.True(t, cluster.Ready(pod), "Kubernetes has noticed the power cut, so the refusal shows nothing")
}
