package guestcluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guestcluster/internal/infrastructure"
	"github.com/planeguard/planeguard/pkg/operator/nodelifecycle"
)

// steady is a guest that owns its infrastructure, after the changes.
func steady(changes ...func(*snapshot)) snapshot {
	s := snapshot{
		guest: &v1alpha1.GuestCluster{
			ObjectMeta: metav1.ObjectMeta{Name: "blue", UID: "guest", Finalizers: []string{finalizer}},
			Spec: v1alpha1.GuestClusterSpec{
				InfrastructureRef: &v1alpha1.InfrastructureReference{Kind: "Rack", Name: "one"}, KubeconfigSecretRef: &v1alpha1.SecretKeyReference{Name: "blue"},
			},
			Status: v1alpha1.GuestClusterStatus{Infrastructure: &v1alpha1.InfrastructureRecord{UID: "rack"}},
		},
		object: &infrastructure.Object{Unstructured: &unstructured.Unstructured{}},
	}
	s.object.SetUID("rack")
	s.object.SetOwnerReferences([]metav1.OwnerReference{{UID: "guest"}})
	for _, change := range changes {
		change(&s)
	}
	return s
}

func TestDecide(t *testing.T) {
	type changes = []func(*snapshot)
	var (
		free     = func(s *snapshot) { s.object.SetOwnerReferences(nil) }
		deleted  = func(s *snapshot) { s.guest.DeletionTimestamp = new(metav1.Now()) }
		leaving  = func(s *snapshot) { s.object.SetDeletionTimestamp(new(metav1.Now())) }
		paused   = func(s *snapshot) { s.guest.Spec.Paused = true }
		removed  = func(s *snapshot) { s.dismissed = found("Removed", "") }
		reserved = func(s *snapshot) { s.reserved = true }
		finalize = func(names ...string) func(*snapshot) { return func(s *snapshot) { s.guest.Finalizers = names } }
	)
	for name, test := range map[string]struct {
		changes changes
		want    step
	}{
		"a converged guest needs nothing":          {nil, stepNone},
		"the finalizer comes before adoption":      {changes{free, finalize()}, stepAddFinalizer},
		"so does the record":                       {changes{free, func(s *snapshot) { s.guest.Status.Infrastructure = nil }}, stepNone},
		"a replacement needs a record of its own":  {changes{free, func(s *snapshot) { s.object.SetUID("new") }}, stepNone},
		"a free object on record is adopted":       {changes{free}, stepAdopt},
		"not while paused":                         {changes{free, paused}, stepNone},
		"nor one that is being deleted":            {changes{free, leaving}, stepNone},
		"nor one that is reserved":                 {changes{free, reserved}, stepNone},
		"deletion takes the infrastructure":        {changes{deleted}, stepDelete},
		"only once cleanup has stopped":            {changes{deleted, func(s *snapshot) { s.sight.running = true }}, stepNone},
		"and waits for it":                         {changes{deleted, leaving}, stepNone},
		"not knowing lets nothing go":              {changes{deleted, func(s *snapshot) { s.object, s.objectErr = nil, errors.New("down") }}, stepNone},
		"unless the namespace is going anyway":     {changes{deleted, func(s *snapshot) { s.object, s.objectErr, s.swept = nil, errors.New("403"), true }}, stepRemoveFinalizer},
		"what was never adopted stays":             {changes{deleted, free}, stepRemoveFinalizer},
		"what has become reserved is let go":       {changes{deleted, reserved}, stepOrphan},
		"--cascade=orphan counts as the policy":    {changes{deleted, finalize(finalizer, metav1.FinalizerOrphanDependents)}, stepOrphan},
		"a finalizer removed by hand ends our say": {changes{deleted, finalize("example.com/other")}, stepNone},
		"Removed deletes nothing":                  {changes{removed, paused}, stepOrphan},
	} {
		require.Equal(t, test.want, decide(steady(test.changes...)).step, name)
	}
}

func TestNodesHeldBackComeFirstAndTheListIsBounded(t *testing.T) {
	s := steady()
	s.sight.reach = found(conditions.AsExpected, "")
	for i := range 150 {
		s.sight.nodes = append(s.sight.nodes, nodelifecycle.NodeStatus{Name: fmt.Sprint("a", i), Reason: nodelifecycle.ReasonMachinePresent})
	}
	s.sight.nodes = append(s.sight.nodes,
		nodelifecycle.NodeStatus{Name: "z", Reason: nodelifecycle.ReasonBudgetSpent}, nodelifecycle.NodeStatus{Name: "Free text!", Reason: nodelifecycle.ReasonBudgetSpent})
	status := statusOf(s, decide(s), finding{}, time.Now())
	require.Len(t, status.Nodes, maxListedNodes)
	require.Equal(t, "z", status.Nodes[0].Name)
	require.EqualValues(t, 51, status.OmittedNodes)
	require.False(t, slices.ContainsFunc(status.Nodes[1:], func(node v1alpha1.GuestNodeStatus) bool { return node.HeldBack }))

	// A new leader knows nothing at first.
	s.guest.Status, s.sight, s.object, s.objectErr = status, sight{}, nil, infrastructure.ErrNotSynced
	require.Equal(t, status, statusOf(s, decide(s), finding{}, time.Now().Add(time.Hour)))
}
