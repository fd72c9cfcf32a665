package view_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/view"
)

// A drain's request would otherwise be dropped, as that of a node which is not cordoned.
func TestRefreshedShowsTheCordonOfEveryDrainInTheRecord(t *testing.T) {
	c := guardtest.New(guardtest.Server(), 1)
	client := fake.NewSimpleClientset(c.Nodes[0], c.Budget)
	client.PrependReactor("get", "poddisruptionbudgets", func(clienttesting.Action) (bool, runtime.Object, error) {
		c.Nodes[0].Spec.Unschedulable = true
		require.NoError(t, client.Tracker().Update(corev1.SchemeGroupVersion.WithResource("nodes"), c.Nodes[0], ""))
		return false, nil, nil
	})
	fresh, err := view.Snapshot{}.Refreshed(t.Context(), client, c.Guard)
	require.NoError(t, err)
	require.True(t, view.IsCordoned(fresh.Nodes[0]))
}
