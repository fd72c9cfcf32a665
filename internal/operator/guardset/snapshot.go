package guardset

import (
	"cmp"
	"slices"

	operatorv1 "github.com/openshift/api/operator/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// guardID is the namespace and name by which a guard's objects are found.
type guardID = cache.ObjectName

func idOf(entry v1alpha1.GuardStatus) guardID {
	return cache.NewObjectName(entry.Namespace, entry.Name)
}

func lists(entries []v1alpha1.GuardStatus, id guardID) bool {
	return slices.ContainsFunc(entries, func(entry v1alpha1.GuardStatus) bool { return idOf(entry) == id })
}

// snapshot is what one sync works from.
type snapshot struct {
	planeGuard *v1alpha1.PlaneGuard
	// wanted are the guards of the spec, valid or not.
	wanted  []guardID
	valid   []guard.Config
	invalid field.ErrorList
	budgets map[guardID]*policyv1.PodDisruptionBudget
	running map[guardID]guardState
	// topology is nil until SetTopology is called.
	topology *conditional.Pair
	// version is the operator's, or "" while its other operands are not up to date.
	version string
}

func (c *Controller) observe(planeGuard *v1alpha1.PlaneGuard) snapshot {
	s := snapshot{planeGuard: planeGuard, running: c.observeRunning(), topology: c.topology.Load()}
	if c.deps.OthersUpToDate() {
		s.version = c.deps.Version
	}
	if !s.is(operatorv1.Removed) {
		for i, entry := range planeGuard.Spec.Guards {
			config, errs := ConfigOf(entry, c.deps.DefaultImage, field.NewPath("spec", "guards").Index(i))
			if len(config.ImagePullSecrets) == 0 {
				config.ImagePullSecrets = c.deps.DefaultPullSecrets
			}
			s.wanted = append(s.wanted, cache.NewObjectName(config.Namespace, config.Name))
			s.invalid = append(s.invalid, errs...)
			if len(errs) == 0 {
				s.valid = append(s.valid, config)
			}
		}
	}
	s.budgets = map[guardID]*policyv1.PodDisruptionBudget{}
	for _, budget := range kube.List(c.deps.Budgets.Lister(), labels.Everything()) {
		if name := budget.Labels[guard.NameLabel]; name != "" && budget.DeletionTimestamp == nil {
			s.budgets[cache.NewObjectName(budget.Namespace, name)] = budget
		}
	}
	return s
}

func (c *Controller) observeRunning() map[guardID]guardState {
	states := map[guardID]guardState{}
	for id, g := range c.running.All {
		states[id] = guardState{
			launch: g.launch, status: g.status.Load(), conditions: ptr.Deref(g.client.conditions.Load(), nil),
		}
	}
	return states
}

func (s snapshot) is(state operatorv1.ManagementState) bool {
	return s.planeGuard.Spec.ManagementState == state
}

// edited reports whether the spec has changed since any leader last reported on it.
func (s snapshot) edited() bool {
	return s.planeGuard.Generation != s.planeGuard.Status.ObservedGeneration
}

// annotated reports whether the guard's budget says that this PlaneGuard has listed it.
func (s snapshot) annotated(id guardID) bool {
	return s.budgets[id] != nil && s.budgets[id].Annotations[kube.ListedByAnnotation] == string(s.planeGuard.UID)
}

// rememberedMembers returns the member count on the guard's budget, or zero.
func (s snapshot) rememberedMembers(id guardID) int32 {
	return kube.RememberedMembers(cmp.Or(s.budgets[id], &policyv1.PodDisruptionBudget{}))
}

// names are those of the wanted guards.
func (s snapshot) names() []string {
	return kube.Map(s.wanted, func(id guardID) string { return id.Name })
}
