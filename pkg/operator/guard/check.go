package guard

import (
	"context"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/message"
)

// Verdict answers whether a member may be disrupted.
type Verdict struct {
	// Allowed is true if the others can do without the member.
	Allowed bool
	// Reason says why or why not, for people.
	Reason string
}

// MayDisrupt asks the API server whether the guard's member on the node may be restarted now: whether every
// other member is healthy and the budget is satisfied without this one. As with a drain, a released member
// always may, and so may an unready one under AlwaysAllow. Without a budget only a sole member may.
//
// It reserves nothing, so a drain can start right after a yes. Of the Config it reads Name, Namespace,
// NodeSelectors and ExpectedMembers.
func MayDisrupt(ctx context.Context, client kubernetes.Interface, config Config, node string) (Verdict, error) {
	config = config.withDefaults()
	if errs := append(config.validateIdentity(nil), config.validateMembership(nil)...); len(errs) > 0 {
		return Verdict{}, errs.ToAggregate()
	}
	state, err := snapshot{}.refreshed(ctx, client, config)
	if err != nil {
		return Verdict{}, err
	}
	members, _ := findMembers(config, state)
	index := slices.IndexFunc(members, func(m *member) bool { return m.name == node })
	switch {
	case index < 0:
		return Verdict{}, fmt.Errorf("node %q is not a member of guard %s", node, config.Name)
	case state.budget == nil && len(members) == 1 && config.ExpectedMembers <= 1:
		return Verdict{Allowed: true, Reason: "it is the only member"}, nil
	case minAvailableOf(state.budget) < 0 || !selectsGuards(config, state.budget):
		return Verdict{Reason: fmt.Sprintf("budget %s is missing or has been edited", config.budgetName())}, nil
	}
	return judge(members, members[index], minAvailableOf(state.budget), ptr.Deref(state.budget.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget)), nil
}

func judge(members []*member, m *member, minAvailable int32, policy policyv1.UnhealthyPodEvictionPolicyType) Verdict {
	if m.released {
		return Verdict{Allowed: true, Reason: "it is released by its annotation"}
	}
	if policy == policyv1.AlwaysAllow && m.guarded() && !m.readsReady() {
		return Verdict{Allowed: true, Reason: "it is unready, and the policy is AlwaysAllow"}
	}
	if sick := namesOf(members, func(other *member) bool { return other != m && !other.healthy() }); len(sick) > 0 {
		return Verdict{Reason: "other members are unhealthy or drained: " + message.List(sick)}
	}
	if others := int32(len(members)) - 1; others < minAvailable {
		return Verdict{Reason: fmt.Sprintf("the budget needs %d healthy members and there are %d others", minAvailable, others)}
	}
	return Verdict{Allowed: true, Reason: "every other member is healthy"}
}
