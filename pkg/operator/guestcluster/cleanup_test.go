package guestcluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// anHourOfCleanup returns the last report, in made-up time.
func anHourOfCleanup(t *testing.T, list func() (runtime.Object, error)) (last finding) {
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
		c := startCleanup(t.Context(), &v1alpha1.GuestCluster{}, client, func(*v1alpha1.GuestCluster) (nodelifecycle.Provider, error) {
			return nodelifecycle.ProviderFunc(func(context.Context, *corev1.Node) (nodelifecycle.State, error) { return nodelifecycle.Present, nil }), nil
		}, time.Minute, func(f finding, _ []nodelifecycle.NodeStatus) { last = f })
		time.Sleep(time.Hour)
		require.True(t, c.ended())
	})
	return last
}

func TestACacheThatNeverFillsDoesNotEndTheProcess(t *testing.T) {
	last := anHourOfCleanup(t, func() (runtime.Object, error) { return nil, errors.New("swordfish") })
	require.Contains(t, last.message, "did not list them")
	require.NotContains(t, last.message, "swordfish")
}

func TestAGuestCannotFillTheOperatorsMemory(t *testing.T) {
	for count, labels := range map[int]map[string]string{maxNodes + 1: nil, 17: {"a": strings.Repeat("b", 1<<20)}} {
		var nodes corev1.NodeList
		for i := range count {
			nodes.Items = append(nodes.Items, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("n", i), Labels: labels}})
		}
		require.Contains(t, anHourOfCleanup(t, func() (runtime.Object, error) { return &nodes, nil }).message, "more than")
	}
}

func TestNewNamesEveryBadField(t *testing.T) {
	_, err := New(Config{PollPeriod: 10}, Dependencies{})
	for _, field := range []string{"pollPeriod", "dependencies.client", "dependencies.dynamic", "dependencies.guests", "dependencies.provider"} {
		require.ErrorContains(t, err, field)
	}
}
