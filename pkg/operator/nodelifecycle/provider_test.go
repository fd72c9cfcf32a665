package nodelifecycle

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
)

type instances struct {
	cloudprovider.InstancesV2
	exists, stopped       bool
	existsErr, stoppedErr error
}

func (i instances) InstanceExists(context.Context, *corev1.Node) (bool, error) {
	return i.exists, i.existsErr
}

func (i instances) InstanceShutdown(context.Context, *corev1.Node) (bool, error) {
	return i.stopped, i.stoppedErr
}

func TestAdapter(t *testing.T) {
	wrapped := fmt.Errorf("looking: %w", cloudprovider.InstanceNotFound)
	for _, test := range []struct {
		name       string
		instances  instances
		providerID string
		matching   Matching
		want       State
	}{
		{name: "running", instances: instances{exists: true}, providerID: "id", want: Present},
		{name: "shut down", instances: instances{exists: true, stopped: true}, providerID: "id", want: Stopped},
		{name: "cannot tell a shutdown", instances: instances{exists: true, stoppedErr: cloudprovider.NotImplemented}, providerID: "id", want: Present},
		{name: "deleted", providerID: "id", want: Gone},
		{name: "the sentinel", instances: instances{existsErr: wrapped}, providerID: "id", want: Gone},
		{name: "an error", instances: instances{existsErr: errTest}, providerID: "id"},
		{name: "answers that disagree", instances: instances{exists: true, stoppedErr: wrapped}, providerID: "id"},
		{name: "no ID", want: NotMine},
		{name: "a miss by name", matching: ByProviderIDOrName, want: Gone},
		{name: "the sentinel by name", instances: instances{existsErr: wrapped}, matching: ByProviderIDOrName},
	} {
		state, err := FromInstancesV2(test.instances, test.matching).State(t.Context(), &corev1.Node{Spec: corev1.NodeSpec{ProviderID: test.providerID}})
		require.Equal(t, test.want, state, test.name)
		require.Equal(t, test.want == "", err != nil, test.name)
	}
}

func TestADoubtfulAnswerIsNeverGone(t *testing.T) {
	for name, provider := range map[string]ProviderFunc{
		"gone beside an error": func(context.Context, *corev1.Node) (State, error) { return Gone, errTest },
		"an unknown state":     func(context.Context, *corev1.Node) (State, error) { return "gone", nil },
		"gone once cancelled": func(ctx context.Context, _ *corev1.Node) (State, error) {
			<-ctx.Done()
			return Gone, nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			state, err := (&providerClient{provider: provider, timeout: time.Second}).state(t.Context(), lostNode())
			require.Empty(t, state, name)
			require.Error(t, err, name)
		})
	}
}

func TestCallsThatIgnoreTheirContextDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		release := make(chan struct{})
		client := &providerClient{timeout: time.Second, provider: ProviderFunc(func(context.Context, *corev1.Node) (State, error) {
			calls.Add(1)
			<-release
			return Present, nil
		})}
		for range 5 {
			_, err := client.state(t.Context(), lostNode())
			require.ErrorContains(t, err, "no answer within 1s")
		}
		require.EqualValues(t, 1, calls.Load())
		close(release)
		synctest.Wait()
		state, err := client.state(t.Context(), lostNode())
		require.NoError(t, err)
		require.Equal(t, Present, state)
	})
}

func TestProviderCheck(t *testing.T) {
	for name, test := range map[string]struct {
		states   map[State]int
		want     checkResult
		maxCalls int32
	}{
		"no Ready Node":                 {want: findsNoMachine},
		"every Ready Node is another's": {states: map[State]int{NotMine: 3}, want: recognizesNoNode, maxCalls: 3},
		"it looks in the wrong place":   {states: map[State]int{Gone: 500}, want: findsNoMachine, maxCalls: maxMisses + parallelChecks},
		"a stopped machine is no proof": {states: map[State]int{Stopped: 1}, want: findsNoMachine, maxCalls: 1},
		"one of ours among many others": {states: map[State]int{NotMine: 500, Present: 1}, want: findsMachine, maxCalls: 501},
		"beside one that hangs":         {states: map[State]int{"hangs": 1, Present: 1}, want: findsMachine, maxCalls: 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			// A Node that is not Ready proves nothing, even if its machine is found.
			nodes := []*corev1.Node{lostNode()}
			nodes[0].Spec.ProviderID = string(Present)
			for state, count := range test.states {
				for range count {
					node := readyNode("w1")
					node.UID, node.Spec.ProviderID = types.UID(fmt.Sprint(len(nodes))), string(state)
					nodes = append(nodes, node)
				}
			}
			var calls atomic.Int32
			check := providerCheck{period: time.Minute, selected: func() []*corev1.Node { return nodes }, client: &providerClient{
				timeout: time.Second, provider: ProviderFunc(func(ctx context.Context, node *corev1.Node) (State, error) {
					calls.Add(1)
					if node.Spec.ProviderID == "hangs" {
						<-ctx.Done()
					}
					return State(node.Spec.ProviderID), nil
				}),
			}}
			began := time.Now()
			for range 3 {
				require.Equal(t, test.want, check.resultSince(t.Context(), began), name)
			}
			require.LessOrEqual(t, calls.Load(), test.maxCalls, name)
			require.Zero(t, time.Since(began), name)

			// What it found before a machine was first said to be gone proves nothing.
			nodes = nil
			require.Equal(t, findsNoMachine, check.resultSince(t.Context(), began.Add(time.Second)), name)
		})
	}
}

func TestAnAPIServersWordsAreNotRepeated(t *testing.T) {
	answered := requestFailed("It failed", apierrors.NewInternalError(errTest)).Message
	require.Contains(t, answered, "It failed: HTTP 500 Internal Server Error;")
	require.NotContains(t, answered, errTest.Error())
	require.NotContains(t, requestFailed("It failed", errTest).Message, errTest.Error())
}
