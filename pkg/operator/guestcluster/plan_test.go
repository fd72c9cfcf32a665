package guestcluster

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

func firstPlan(s snapshot) plan {
	return decide(Config{PollPeriod: time.Second}, s, memory{}, time.Now())
}

func TestTheWorkerAndTheWatchRunOnlyWhileTheyAreNeeded(t *testing.T) {
	workerOf := func(change func(*v1alpha1.GuestCluster)) func(*snapshot) {
		return func(s *snapshot) {
			s.worker.guest = s.guest.DeepCopy()
			change(s.worker.guest)
		}
	}
	for name, test := range map[string]struct {
		change        func(*snapshot)
		worker, watch bool
	}{
		"the worker does not wait for the finalizer": {func(s *snapshot) { s.guest.Finalizers = nil }, true, true},
		"a new label restarts nothing":               {workerOf(func(g *v1alpha1.GuestCluster) { g.Labels = map[string]string{"a": "b"} }), true, true},
		"new cleanup settings stop the worker":       {workerOf(func(g *v1alpha1.GuestCluster) { g.Spec.NodeCleanup.DryRun = true }), false, true},
		"so does another Secret":                     {workerOf(func(g *v1alpha1.GuestCluster) { g.Spec.KubeconfigSecretRef.Key = "old" }), false, true},
		"so does a new guest of the same name":       {workerOf(func(g *v1alpha1.GuestCluster) { g.UID = "old" }), false, true},
		"a paused guest is still watched":            {func(s *snapshot) { s.guest.Spec.Paused = true }, false, true},
		"so is one that is being deleted":            {func(s *snapshot) { s.guest.DeletionTimestamp = new(metav1.Now()) }, false, true},
		"nothing runs under Unmanaged":               {func(s *snapshot) { s.management.State = operatorv1.Unmanaged }, false, false},
		"nor for a guest that is gone":               {func(s *snapshot) { s.guest = nil }, false, false},
	} {
		p := firstPlan(steady(test.change))
		require.Equal(t, []bool{test.worker, test.watch}, []bool{p.runWorker, p.watch != nil}, name)
	}
}

func TestDecide(t *testing.T) {
	type changes = []func(*snapshot)
	var (
		free     = func(s *snapshot) { s.object.SetOwnerReferences(nil) }
		deleted  = func(s *snapshot) { s.guest.DeletionTimestamp = new(metav1.Now()) }
		leaving  = func(s *snapshot) { s.object.SetDeletionTimestamp(new(metav1.Now())) }
		paused   = func(s *snapshot) { s.guest.Spec.Paused = true }
		removed  = func(s *snapshot) { s.management.State = operatorv1.Removed }
		keeps    = func(s *snapshot) { s.guest.Spec.DeletionPolicy = v1alpha1.DeletionPolicyOrphan }
		reserved = func(s *snapshot) { s.reserved = true }
		finalize = func(names ...string) func(*snapshot) { return func(s *snapshot) { s.guest.Finalizers = names } }
	)
	for name, test := range map[string]struct {
		changes changes
		want    action
	}{
		"a converged guest needs nothing":            {nil, actionNone},
		"the finalizer comes before adoption":        {changes{free, finalize()}, actionAddFinalizer},
		"so does the record":                         {changes{free, func(s *snapshot) { s.guest.Status.Infrastructure = nil }}, actionNone},
		"a replacement needs a record of its own":    {changes{free, func(s *snapshot) { s.object.SetUID("new") }}, actionNone},
		"a free object on record is adopted":         {changes{free}, actionAdopt},
		"not one that is to be kept":                 {changes{free, keeps}, actionNone},
		"which is let go as soon as that is known":   {changes{keeps, paused}, actionOrphan},
		"not while paused":                           {changes{free, paused}, actionNone},
		"nor one that is being deleted":              {changes{free, leaving}, actionNone},
		"nor one that is reserved":                   {changes{free, reserved}, actionNone},
		"deletion takes the infrastructure":          {changes{deleted}, actionDelete},
		"only once cleanup has stopped":              {changes{deleted, func(s *snapshot) { s.worker.guest = s.guest }}, actionNone},
		"and waits for it":                           {changes{deleted, leaving}, actionNone},
		"not knowing lets nothing go":                {changes{deleted, func(s *snapshot) { s.object, s.objectErr = nil, errors.New("down") }}, actionNone},
		"unless the namespace is going anyway":       {changes{deleted, func(s *snapshot) { s.object, s.objectErr, s.namespaceDeleting = nil, errors.New("403"), true }}, actionRemoveFinalizer},
		"what was never adopted stays":               {changes{deleted, free}, actionRemoveFinalizer},
		"what has become reserved is let go":         {changes{deleted, reserved}, actionOrphan},
		"--cascade=orphan counts as the policy":      {changes{deleted, finalize(finalizer, metav1.FinalizerOrphanDependents)}, actionOrphan},
		"nothing is done once the finalizer is gone": {changes{deleted, finalize("example.com/other")}, actionNone},
		"Removed deletes nothing":                    {changes{removed, paused}, actionOrphan},
	} {
		require.Equal(t, test.want, firstPlan(steady(test.changes...)).action, name)
	}
}

func TestBlockedNodesComeFirstAndTheListIsBounded(t *testing.T) {
	s := steady()
	s.worker.reachable = asExpected("")
	for i := range 150 {
		s.worker.nodes = append(s.worker.nodes, nodelifecycle.NodeStatus{Name: fmt.Sprint("a", i), Reason: nodelifecycle.ReasonMachinePresent})
	}
	s.worker.nodes = append(s.worker.nodes,
		nodelifecycle.NodeStatus{Name: "z", Reason: nodelifecycle.ReasonBudgetSpent}, nodelifecycle.NodeStatus{Name: "Free text!", Reason: nodelifecycle.ReasonBudgetSpent})
	status := statusOf(s, firstPlan(s), time.Now())
	require.Len(t, status.Nodes, maxListedNodes)
	require.Equal(t, "z", status.Nodes[0].Name)
	require.EqualValues(t, 51, status.OmittedNodes)
	require.False(t, slices.ContainsFunc(status.Nodes[1:], func(node v1alpha1.GuestNodeStatus) bool { return node.HeldBack }))

	// A new leader knows nothing at first.
	s.guest.Status, s.worker, s.object, s.objectErr = status, workerState{}, nil, infrastructure.ErrNotSynced
	require.Equal(t, status, statusOf(s, firstPlan(s), time.Now().Add(time.Hour)))
}

func TestUnderRemovedTheStatusSaysWhyTheFinalizerStays(t *testing.T) {
	s := steady(func(s *snapshot) {
		s.management.State, s.management.Reason = operatorv1.Removed, "Removed"
		s.object, s.objectErr = nil, apierrors.NewForbidden(schema.GroupResource{Resource: "racks"}, "one", nil)
	})
	requireCondition(t, statusOf(s, firstPlan(s), time.Now()).Conditions, v1alpha1.GuestInfrastructureReady, "Forbidden", "Rack one")
}
