package vip

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	poolfake "github.com/planeguard/planeguard/pkg/generated/clientset/versioned/fake"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
)

const namespace = "system"

// harness drives the whole controller by hand, over fake clients and with caches that it fills itself.
type harness struct {
	*testing.T
	kube        *fake.Clientset
	pools       *poolfake.Clientset
	spec        *operatorv1.OperatorSpec
	status      *operatorv1.OperatorStatus
	events      events.InMemoryRecorder
	deps        Dependencies
	controller  factory.Controller
	syncContext factory.SyncContext
	// refuse may return an error for a request, which then fails.
	refuse func(clienttesting.Action) error
}

func newHarness(t *testing.T) *harness {
	h := &harness{
		T: t, kube: fake.NewSimpleClientset(), pools: poolfake.NewSimpleClientset(),
		spec: &operatorv1.OperatorSpec{}, status: &operatorv1.OperatorStatus{},
		events: events.NewInMemoryRecorder("test", clock.RealClock{}),
		refuse: func(clienttesting.Action) error { return nil },
	}
	for _, client := range []*clienttesting.Fake{&h.kube.Fake, &h.pools.Fake} {
		client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			err := h.refuse(action)
			return err != nil, nil, err
		})
	}
	objects := informers.NewSharedInformerFactory(h.kube, 0)
	h.deps = Dependencies{
		Client: h.kube, PoolClient: h.pools, Recorder: h.events,
		Operator: v1helpers.NewFakeOperatorClient(h.spec, h.status, nil),
		Pools:    externalversions.NewSharedInformerFactory(h.pools, 0).Planeguard().V1alpha1().VirtualIPPools(),
		Nodes:    objects.Core().V1().Nodes(), Objects: objects,
	}
	var err error
	h.controller, err = New(Config{Image: "example.com/planeguard:1", Namespace: namespace}, h.deps)
	require.NoError(t, err)
	require.NoError(t, h.deps.Nodes.Informer().GetStore().Add(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a"},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "Ready", Status: "True"}}},
	}))
	return h
}

// run runs the test with a fake clock. The queues are made outside of it, since nothing here stops them.
func run(t *testing.T, name string, test func(*harness)) {
	t.Run(name, func(t *testing.T) {
		h := newHarness(t)
		h.syncContext = factory.NewSyncContext("test", h.events)
		defer h.syncContext.Queue().ShutDown()
		synctest.Test(t, func(t *testing.T) {
			h.T = t
			test(h)
		})
	})
}

func (h *harness) addPool(name, address string) {
	require.NoError(h, h.pools.Tracker().Add(&v1alpha1.VirtualIPPool{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name)},
		Spec:       v1alpha1.VirtualIPPoolSpec{Addresses: []string{address}},
	}))
}

// fillCaches replaces only the objects that have changed, as an informer does.
func (h *harness) fillCaches() {
	core, rbac, apps := h.deps.Objects.Core().V1(), h.deps.Objects.Rbac().V1(), h.deps.Objects.Apps().V1()
	for kind, informer := range map[schema.GroupVersionKind]cache.SharedIndexInformer{
		corev1.SchemeGroupVersion.WithKind("ConfigMap"):       core.ConfigMaps().Informer(),
		corev1.SchemeGroupVersion.WithKind("ServiceAccount"):  core.ServiceAccounts().Informer(),
		rbacv1.SchemeGroupVersion.WithKind("Role"):            rbac.Roles().Informer(),
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"):     rbac.RoleBindings().Informer(),
		appsv1.SchemeGroupVersion.WithKind("DaemonSet"):       apps.DaemonSets().Informer(),
		v1alpha1.SchemeGroupVersion.WithKind("VirtualIPPool"): h.deps.Pools.Informer(),
	} {
		tracker := h.kube.Tracker()
		if kind.Kind == "VirtualIPPool" {
			tracker = h.pools.Tracker()
		}
		resource, _ := meta.UnsafeGuessKindToResource(kind)
		list, err := tracker.List(resource, kind, namespace)
		require.NoError(h, err)
		var items []any
		require.NoError(h, meta.EachListItem(list, func(item runtime.Object) error {
			if cached, _, _ := informer.GetStore().Get(item); reflect.DeepEqual(cached, item) {
				items = append(items, cached)
			} else {
				items = append(items, item)
			}
			return nil
		}))
		require.NoError(h, informer.GetStore().Replace(items, ""))
	}
}

func (h *harness) syncOnce() { require.NoError(h, h.controller.Sync(h.Context(), h.syncContext)) }

// settle syncs a few times, after the delay.
func (h *harness) settle(delay time.Duration) {
	time.Sleep(delay)
	for range 3 {
		h.fillCaches()
		h.syncOnce()
	}
}

func (h *harness) configured(name string) string {
	pool, err := h.pools.PlaneguardV1alpha1().VirtualIPPools(namespace).Get(h.Context(), name, metav1.GetOptions{})
	require.NoError(h, err)
	c := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.PoolConfigured)
	require.NotNil(h, c)
	return fmt.Sprint(c.Status, " ", c.Reason, " ", c.Message)
}

func (h *harness) operatorSays(conditionType string) string {
	_, status, _, err := h.deps.Operator.GetOperatorState()
	require.NoError(h, err)
	c := v1helpers.FindOperatorCondition(status.Conditions, ControllerName+conditionType)
	require.NotNil(h, c)
	return fmt.Sprint(c.Status, " ", c.Reason, " ", c.Message)
}

func failing(verb, resource string, err error) func(clienttesting.Action) error {
	return func(action clienttesting.Action) error {
		if action.Matches(verb, resource) {
			return err
		}
		return nil
	}
}

// synctest fails the test if a goroutine is left.
func TestStoppingBeforeTheCachesSyncLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		newHarness(t).controller.Run(ctx, 1)
		require.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
	})
}

func TestObjectsOfOthersAreLeftAlone(t *testing.T) {
	labelled := map[string]string{Label: "p"}
	for whose, theirs := range map[string]metav1.ObjectMeta{
		"with no label or owner":    {},
		"with another pool's label": {Labels: map[string]string{Label: "other"}},
		"of another project's VirtualIPPool": {Labels: labelled, OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "example.com/v1", Kind: "VirtualIPPool", Name: "p", UID: "theirs", Controller: new(true)},
		}},
	} {
		theirs.Namespace, theirs.Name = namespace, "p-vip"
		reports := theirs
		reports.Name = "p-vip-reports"
		for what, object := range map[string]runtime.Object{
			"ConfigMap p-vip":         &corev1.ConfigMap{ObjectMeta: theirs},
			"ConfigMap p-vip-reports": &corev1.ConfigMap{ObjectMeta: reports},
			"ServiceAccount p-vip":    &corev1.ServiceAccount{ObjectMeta: theirs},
			"Role p-vip":              &rbacv1.Role{ObjectMeta: theirs},
			"RoleBinding p-vip":       &rbacv1.RoleBinding{ObjectMeta: theirs},
			"DaemonSet p-vip":         &appsv1.DaemonSet{ObjectMeta: theirs},
		} {
			run(t, what+" "+whose, func(h *harness) {
				require.NoError(h, h.kube.Tracker().Add(object))
				h.addPool("p", "198.51.100.1")
				h.settle(0)
				require.Contains(h, h.configured("p"), what+": it exists, and is not this pool's")
				h.spec.ManagementState = operatorv1.Removed
				h.settle(time.Minute)

				kind, _, err := scheme.Scheme.ObjectKinds(object)
				require.NoError(h, err)
				resource, _ := meta.UnsafeGuessKindToResource(kind[0])
				after, err := h.kube.Tracker().Get(resource, namespace, object.(metav1.Object).GetName())
				require.NoError(h, err)
				require.Equal(h, object, after)
			})
		}
	}
	run(t, "a labelled binding to another role is not given the agents' account", func(h *harness) {
		require.NoError(h, h.kube.Tracker().Add(&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "p-vip", Labels: labelled},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: "theirs"},
		}))
		h.addPool("p", "198.51.100.1")
		h.settle(0)
		binding, err := h.kube.RbacV1().RoleBindings(namespace).Get(h.Context(), "p-vip", metav1.GetOptions{})
		require.NoError(h, err)
		require.False(h, binding.RoleRef.Name == "theirs" && len(binding.Subjects) > 0)
	})
	run(t, "a config of someone else's reserves no address", func(h *harness) {
		config := protocol.Config{Addresses: []protocol.Address{{IP: netip.MustParseAddr("198.51.100.2"), RouterID: 2}}}
		require.NoError(h, h.kube.Tracker().Add(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "p-vip", Labels: map[string]string{Label: "x"}},
			Data:       map[string]string{protocol.ConfigKey: config.Encode()},
		}))
		h.addPool("p", "198.51.100.1")
		h.addPool("q", "198.51.100.2")
		h.settle(0)
		require.Contains(h, h.configured("q"), "True")
	})
}

func TestFailingWrites(t *testing.T) {
	denied := errors.New("denied by a webhook")
	proxy404 := apierrors.NewGenericServerResponse(http.StatusNotFound, "PUT", schema.GroupResource{}, "", "", 0, true)

	run(t, "Configured is never True before the objects are written", func(h *harness) {
		h.refuse = failing("create", "daemonsets", denied)
		h.addPool("p", "198.51.100.1")
		h.settle(0)
		for _, action := range h.pools.Actions() {
			written := action.(clienttesting.UpdateAction).GetObject().(*v1alpha1.VirtualIPPool)
			require.False(h, meta.IsStatusConditionTrue(written.Status.Conditions, v1alpha1.PoolConfigured))
		}
		require.Contains(h, h.configured("p"), "False WriteFailing")
		h.refuse = failing("none", "", nil)
		h.settle(time.Second)
		require.Contains(h, h.configured("p"), "True")
	})
	run(t, "no agent is told what is not in the status", func(h *harness) {
		h.refuse = failing("update", "virtualippools", denied)
		h.addPool("p", "198.51.100.1")
		h.settle(0)
		require.Empty(h, h.kube.Actions())
	})
	run(t, "a repair does not wait for a report", func(h *harness) {
		h.addPool("p", "198.51.100.1")
		h.settle(0)
		h.refuse = failing("update", "virtualippools", denied)
		daemonSets := h.kube.AppsV1().DaemonSets(namespace)
		require.NoError(h, daemonSets.Delete(h.Context(), "p-vip", metav1.DeleteOptions{}))
		// A new agent that is not yet Ready changes what the status should say of its node.
		require.NoError(h, h.deps.Objects.Core().V1().Pods().Informer().GetStore().Add(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Name: "agent", Labels: map[string]string{Label: "p"},
				OwnerReferences: []metav1.OwnerReference{{Kind: "DaemonSet", Name: "p-vip", Controller: new(true)}},
			},
			Spec: corev1.PodSpec{NodeName: "a"},
		}))
		h.settle(0)
		_, err := daemonSets.Get(h.Context(), "p-vip", metav1.GetOptions{})
		require.NoError(h, err)
	})
	run(t, "a proxy's 404 for the status is a failure", func(h *harness) {
		h.refuse = failing("update", "virtualippools", proxy404)
		h.addPool("p", "198.51.100.1")
		h.settle(0)
		require.Contains(h, h.operatorSays("Degraded"), "False")
		h.settle(2 * time.Minute)
		require.Contains(h, h.operatorSays("Degraded"), "cannot write the status")
	})
	for name, err := range map[string]error{"a refusal": denied, "a proxy's 404": proxy404} {
		run(t, name+" of a delete is reported", func(h *harness) {
			h.addPool("p", "198.51.100.1")
			h.settle(0)
			h.refuse = failing("delete", "daemonsets", err)
			h.spec.ManagementState = operatorv1.Removed
			h.settle(0)
			require.Contains(h, h.configured("p"), "cannot delete DaemonSet p-vip")
			h.settle(2 * time.Minute)
			require.Contains(h, h.operatorSays("Degraded"), "True WriteFailing")
		})
	}
	run(t, "the config is written while another object backs off", func(h *harness) {
		h.refuse = failing("create", "daemonsets", denied)
		h.addPool("p", "198.51.100.1")
		h.settle(0)
		require.NoError(h, h.kube.CoreV1().ConfigMaps(namespace).Delete(h.Context(), "p-vip", metav1.DeleteOptions{}))
		h.kube.ClearActions()
		h.settle(0)
		require.Len(h, h.kube.Actions(), 1)
		require.True(h, h.kube.Actions()[0].Matches("create", "configmaps"))
	})
}

func TestANewLeaderKeepsConditionsWhateverTheirWording(t *testing.T) {
	run(t, "by their reasons", func(h *harness) {
		h.status.Conditions = []operatorv1.OperatorCondition{
			{Type: "VirtualIPAvailable", Status: "False", Reason: "NoHolder", Message: "other words"},
			{Type: "VirtualIPDegraded", Status: "True", Reason: "AgentNotRunning", Message: "other words"},
		}
		h.addPool("p", "198.51.100.1")
		for range 3 {
			h.fillCaches()
			h.syncOnce()
			require.Contains(h, h.operatorSays("Available"), "False NoHolder Pool system/p")
			require.Contains(h, h.operatorSays("Degraded"), "True AgentNotRunning Pool system/p")
		}
		require.Empty(h, h.events.Events(), "the earlier leader has warned of this")
	})
	run(t, "but a fault with another reason waits, and is warned of once", func(h *harness) {
		h.status.Conditions = []operatorv1.OperatorCondition{{Type: "VirtualIPDegraded", Status: "True", Reason: "Other"}}
		h.addPool("p", "198.51.100.1")
		h.settle(0)
		require.Contains(h, h.operatorSays("Degraded"), "False")
		h.settle(2 * time.Minute)
		h.settle(2 * time.Minute)
		require.Contains(h, h.operatorSays("Degraded"), "True AgentNotRunning")
		require.Len(h, h.events.Events(), 1)
	})
}

// Allocations stand in for time, which is too noisy to test.
func TestOnePoolsEventCostsLittleForTheOthers(t *testing.T) {
	cost := map[int]float64{}
	for _, pools := range []int{1, 10, 100} {
		run(t, strconv.Itoa(pools), func(h *harness) {
			for i := range pools {
				h.addPool(fmt.Sprint("p", i), fmt.Sprint("198.51.100.", i+1))
			}
			h.settle(0)
			store := h.deps.Pools.Informer().GetStore()
			cost[pools] = testing.AllocsPerRun(5, func() {
				pool, err := h.deps.Pools.Lister().VirtualIPPools(namespace).Get("p0")
				require.NoError(h, errors.Join(err, store.Update(pool.DeepCopy())))
				h.syncOnce()
			})
		})
	}
	t.Log("allocations for one event, by the number of pools:", cost)
	require.Less(t, cost[100], 10*cost[10], "it grows faster than the number of pools")
	require.Less(t, (cost[100]-cost[1])/99, cost[1]/5, "a pool that has not changed is planned again")
}
