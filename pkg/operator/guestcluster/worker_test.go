package guestcluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

type fakeGuest struct{ *fake.Clientset }

func (g fakeGuest) EachNode(ctx context.Context, visit func(*corev1.Node)) (string, error) {
	list, err := g.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	for _, node := range list.Items {
		visit(&node)
	}
	return "1", nil
}

// inCleanup gives a worker and a guest to the test, in made-up time.
func inCleanup(t *testing.T, list func() (runtime.Object, error), test func(*testing.T, *worker, fakeGuest)) {
	// The default handlers pace themselves by the real clock.
	handlers := utilruntime.ErrorHandlers
	utilruntime.ErrorHandlers = nil
	defer func() { utilruntime.ErrorHandlers = handlers }()
	synctest.Test(t, func(t *testing.T) {
		client := fake.NewClientset()
		client.PrependReactor("list", "nodes", func(clienttesting.Action) (bool, runtime.Object, error) {
			nodes, err := list()
			return true, nodes, err
		})
		client.PrependWatchReactor("nodes", clienttesting.DefaultWatchReactor(nil, apierrors.NewForbidden(corev1.Resource("nodes"), "", nil)))
		w := &worker{guest: &v1alpha1.GuestCluster{}, period: time.Hour, changed: func() {}}
		w.deps.Provider = func(*v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
			return nodelifecycle.ProviderFunc(func(context.Context, *corev1.Node) (nodelifecycle.State, error) { return nodelifecycle.Present, nil }), nil
		}
		test(t, w, fakeGuest{client})
		time.Sleep(time.Hour) // A stopped informer sleeps out its back-off.
	})
}

// anHourOfCleanup returns the last report, and requires that cleanup has given up.
func anHourOfCleanup(t *testing.T, list func() (runtime.Object, error)) (last conditions.Finding) {
	inCleanup(t, list, func(t *testing.T, w *worker, guest fakeGuest) {
		w.startCleanup(t.Context(), guest)
		defer w.disconnect()
		time.Sleep(30 * time.Minute)
		requests := len(guest.Actions())
		time.Sleep(30 * time.Minute)
		require.Len(t, guest.Actions(), requests)
		last = w.currentState().reachable
	})
	require.EqualValues(t, "NodesNotWatched", last.Reason)
	return last
}

func noNodes() (runtime.Object, error) { return &corev1.NodeList{}, nil }

func TestCleanupThatGaveUpWaitsEvenThroughAnOutage(t *testing.T) {
	var lists atomic.Int32
	list := func() (runtime.Object, error) {
		lists.Add(1)
		return noNodes()
	}
	inCleanup(t, list, func(t *testing.T, w *worker, guest fakeGuest) {
		defer w.disconnect()
		w.startCleanup(t.Context(), guest)
		time.Sleep(w.period)
		w.disconnect()
		w.startCleanup(t.Context(), guest)
		time.Sleep((backoffPeriods - 2) * w.period)
		require.EqualValues(t, 1, lists.Load())
		time.Sleep(2 * w.period)
		require.EqualValues(t, 2, lists.Load())
	})
}

func TestAStoredSelectorWithAnInvalidLabelIsReported(t *testing.T) {
	inCleanup(t, noNodes, func(t *testing.T, w *worker, guest fakeGuest) {
		w.guest.Spec.NodeCleanup.NodeSelector = map[string]string{"a b": "c"}
		w.startCleanup(t.Context(), guest)
		defer w.disconnect()
		time.Sleep(time.Minute)
		require.Contains(t, w.currentState().reachable.Message, `nodeSelector has an invalid label; correct map["a b":"c"]`)
		require.Empty(t, guest.Actions())
	})
}

func TestAFailureToReadTheSecretIsLogged(t *testing.T) {
	host := fake.NewClientset()
	host.PrependReactor("get", "secrets", failWith(errors.New("etcd is down")))
	w := &worker{guest: steady().guest, deps: Dependencies{Client: host}}
	var log string
	w.readSecret(klog.NewContext(t.Context(), funcr.New(func(_, line string) { log += line }, funcr.Options{})))
	require.Contains(t, log, "etcd is down")
	require.Contains(t, log, `"secret"="blue"`)
	require.Zero(t, w.currentState())
}

func TestACacheThatNeverFillsDoesNotEndTheProcess(t *testing.T) {
	last := anHourOfCleanup(t, func() (runtime.Object, error) { return nil, errors.New("swordfish") })
	require.Contains(t, last.Message, "did not list them")
	require.NotContains(t, last.Message, "swordfish")
}

func TestAListThatFailsIsReportedWithItsCause(t *testing.T) {
	last := anHourOfCleanup(t, func() (runtime.Object, error) { return nil, &http.MaxBytesError{} })
	require.Contains(t, last.Message, "too large")
}

func TestAGuestCannotFillTheOperatorsMemory(t *testing.T) {
	for count, labels := range map[int]map[string]string{10_001: nil, 33: {"a": strings.Repeat("b", 1<<20)}} {
		var nodes corev1.NodeList
		for i := range count {
			nodes.Items = append(nodes.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), Labels: labels}})
		}
		require.Contains(t, anHourOfCleanup(t, func() (runtime.Object, error) { return &nodes, nil }).Message, "more than")
	}
}

func TestCredentialsThatCannotWatchAreReported(t *testing.T) {
	require.Contains(t, anHourOfCleanup(t, noNodes).Message, "may not watch")
}

func TestNewNamesEveryBadField(t *testing.T) {
	_, err := New(Config{PollPeriod: 10}, Dependencies{})
	for _, field := range []string{"pollPeriod", "dependencies.client", "dependencies.dynamic", "dependencies.guests", "dependencies.provider"} {
		require.ErrorContains(t, err, field)
	}
}
