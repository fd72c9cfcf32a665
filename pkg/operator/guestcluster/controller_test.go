package guestcluster

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	planeguardfake "github.com/planeguard/planeguard/pkg/generated/clientset/versioned/fake"
	"github.com/planeguard/planeguard/pkg/generated/informers/externalversions"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// proxy404 is what client-go makes of a 404 that has no Status in its body.
var proxy404 = apierrors.NewGenericServerResponse(http.StatusNotFound, "get", schema.GroupResource{}, "blue", "", 0, true)

// fakeHost is a host cluster with the GuestCluster blue, and the unowned Rack that it refers to.
type fakeHost struct {
	kube    *fake.Clientset
	guests  *planeguardfake.Clientset
	dynamic *dynamicfake.FakeDynamicClient
}

func failWith(err error) clienttesting.ReactionFunc {
	return func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, err }
}

// runFor runs the controller for a span of made-up time, and returns the GuestCluster's conditions at the end.
func runFor(t *testing.T, span time.Duration, prepare func(*v1alpha1.GuestCluster, fakeHost)) (result []metav1.Condition) {
	parse := func(text string) runtime.Object {
		var object unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
		return &object
	}
	crd := parse(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: racks.example.com, labels: {cluster.x-k8s.io/v1beta2: v1}}
spec: {group: example.com, scope: Namespaced, names: {kind: Rack, plural: racks}, versions: [{name: v1, served: true}]}
status: {acceptedNames: {kind: Rack}}`)
	rack := parse("apiVersion: example.com/v1\nkind: Rack\nmetadata: {name: blue, namespace: blue, uid: rack}")
	guest := &v1alpha1.GuestCluster{
		ObjectMeta: metav1.ObjectMeta{Name: "blue", Namespace: "blue", UID: "guest"},
		Spec: v1alpha1.GuestClusterSpec{
			InfrastructureRef: &v1alpha1.InfrastructureReference{APIGroup: "example.com", Kind: "Rack", Name: "blue"},
		},
	}
	synctest.Test(t, func(t *testing.T) {
		host := fakeHost{fake.NewClientset(), planeguardfake.NewSimpleClientset(), dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(), crd, rack)}
		prepare(guest, host)
		require.NoError(t, host.guests.Tracker().Add(guest))
		informers := externalversions.NewSharedInformerFactory(host.guests, 0)
		c, err := New(Config{}, Dependencies{
			Client: host.kube, GuestClient: host.guests, Dynamic: host.dynamic,
			Guests: informers.Planeguard().V1alpha1().GuestClusters(), Recorder: controller.NewLoggingRecorder("test"),
			Provider: func(*v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
				return nil, errors.New("no guest answers here")
			},
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(muted(t.Context()), span)
		defer cancel()
		informers.Start(ctx.Done())
		c.Run(ctx, 1)
		informers.Shutdown()
		guest, err = host.guests.PlaneguardV1alpha1().GuestClusters("blue").Get(t.Context(), "blue", metav1.GetOptions{})
		require.NoError(t, err)
		result = guest.Status.Conditions
	})
	return result
}

func requireCondition(t *testing.T, all []metav1.Condition, conditionType, reason, words string) {
	t.Helper()
	condition := meta.FindStatusCondition(all, conditionType)
	require.NotNil(t, condition, "there is no condition %s", conditionType)
	require.Equal(t, reason, condition.Reason, condition.Message)
	require.Contains(t, condition.Message, words)
}

func TestAProxys404DoesNotMeanThatTheSecretIsDeleted(t *testing.T) {
	all := runFor(t, time.Minute, func(guest *v1alpha1.GuestCluster, host fakeHost) {
		guest.Spec.KubeconfigSecretRef = &v1alpha1.SecretKeyReference{Name: "blue"}
		guest.Status.Conditions = []metav1.Condition{{Type: v1alpha1.GuestKubeconfigValid, Status: "True", Reason: "AsExpected"}}
		host.kube.PrependReactor("get", "secrets", failWith(proxy404))
	})
	requireCondition(t, all, v1alpha1.GuestKubeconfigValid, "AsExpected", "")
}

func TestAProxys404OnAWriteIsReported(t *testing.T) {
	all := runFor(t, time.Minute, func(_ *v1alpha1.GuestCluster, host fakeHost) {
		host.dynamic.PrependReactor("patch", "racks", failWith(proxy404))
	})
	requireCondition(t, all, v1alpha1.GuestInfrastructureReady, "RequestFailing", "could not find the requested resource")
}

func TestAStatusWriteIsRetriedAfterAProxys404(t *testing.T) {
	all := runFor(t, time.Minute, func(guest *v1alpha1.GuestCluster, host fakeHost) {
		guest.Spec.InfrastructureRef = nil
		recovery := time.Now().Add(10 * time.Second)
		host.guests.PrependReactor("update", "guestclusters", func(clienttesting.Action) (bool, runtime.Object, error) {
			return time.Now().Before(recovery), nil, proxy404
		})
	})
	requireCondition(t, all, v1alpha1.GuestInfrastructureReady, "AsExpected", "")
}

func TestAnAdoptionThatIsRefusedForLongKeepsItsCause(t *testing.T) {
	all := runFor(t, 10*time.Minute+35*time.Second, func(_ *v1alpha1.GuestCluster, host fakeHost) {
		host.dynamic.PrependReactor("patch", "racks", failWith(errors.New("the webhook says no")))
	})
	requireCondition(t, all, v1alpha1.GuestInfrastructureReady, "RequestFailing", "the webhook says no")
}

func TestAnOwnerReferenceThatDoesNotStickIsWrittenAboutOnceAMinute(t *testing.T) {
	var mu sync.Mutex
	patches := 0
	all := runFor(t, 10*time.Minute+35*time.Second, func(_ *v1alpha1.GuestCluster, host fakeHost) {
		host.dynamic.PrependReactor("patch", "racks", func(clienttesting.Action) (bool, runtime.Object, error) {
			mu.Lock()
			defer mu.Unlock()
			patches++
			return true, &unstructured.Unstructured{}, nil
		})
	})
	requireCondition(t, all, v1alpha1.GuestInfrastructureReady, "RequestFailing", "keeps removing")
	require.Equal(t, adoptionBurst+10, patches)
}

func TestAWriteThatKeepsConflictingBacksOff(t *testing.T) {
	var patches atomic.Int32
	runFor(t, time.Minute, func(_ *v1alpha1.GuestCluster, host fakeHost) {
		host.dynamic.PrependReactor("patch", "racks", func(clienttesting.Action) (bool, runtime.Object, error) {
			patches.Add(1)
			return true, nil, apierrors.NewConflict(schema.GroupResource{}, "blue", errors.New("changed"))
		})
	})
	require.InDelta(t, 20, patches.Load(), 10)
}

func TestDeletingIsTrueWhileOnlyAnotherFinalizerIsLeft(t *testing.T) {
	all := runFor(t, time.Minute, func(guest *v1alpha1.GuestCluster, _ fakeHost) {
		guest.DeletionTimestamp = new(metav1.Now())
		guest.Finalizers = []string{finalizer, "example.com/backup"}
		guest.Status.Conditions = []metav1.Condition{{Type: v1alpha1.GuestDeleting, Status: "False", Reason: "AsExpected"}}
	})
	requireCondition(t, all, v1alpha1.GuestDeleting, "Finished", "example.com/backup")
}
