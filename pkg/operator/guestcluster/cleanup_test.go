package guestcluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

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

// anHourOfCleanup returns the last report, in made-up time.
func anHourOfCleanup(t *testing.T, list func() (runtime.Object, error)) (last conditions.Finding) {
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
		w := &worker{guest: &v1alpha1.GuestCluster{}, period: time.Minute, changed: func() {}}
		w.deps.Provider = func(*v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
			return nodelifecycle.ProviderFunc(func(context.Context, *corev1.Node) (nodelifecycle.State, error) { return nodelifecycle.Present, nil }), nil
		}
		w.startCleanup(t.Context(), fakeGuest{client})
		time.Sleep(time.Hour)
		require.Error(t, w.cleanupCtx.Err())
		w.cleanupDone.Wait()
		last = w.state.reachable
	})
	return last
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
	for count, labels := range map[int]map[string]string{maxNodes + 1: nil, 33: {"a": strings.Repeat("b", 1<<20)}} {
		var nodes corev1.NodeList
		for i := range count {
			nodes.Items = append(nodes.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), Labels: labels}})
		}
		require.Contains(t, anHourOfCleanup(t, func() (runtime.Object, error) { return &nodes, nil }).Message, "more than")
	}
}

func TestCredentialsThatCannotWatchAreReported(t *testing.T) {
	require.Contains(t, anHourOfCleanup(t, func() (runtime.Object, error) { return &corev1.NodeList{}, nil }).Message, "may not watch")
}

func TestNewNamesEveryBadField(t *testing.T) {
	_, err := New(Config{PollPeriod: 10}, Dependencies{})
	for _, field := range []string{"pollPeriod", "dependencies.client", "dependencies.dynamic", "dependencies.guests", "dependencies.provider"} {
		require.ErrorContains(t, err, field)
	}
}
