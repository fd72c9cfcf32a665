package guard

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/message"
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
// NodeSelectors, ExpectedMembers and DropIn.
func MayDisrupt(ctx context.Context, client kubernetes.Interface, config Config, node string) (Verdict, error) {
	verdicts, err := MayDisruptEach(ctx, client, config)
	verdict, isMember := verdicts[node]
	if err == nil && !isMember {
		err = fmt.Errorf("node %q is not a member of guard %s", node, config.Name)
	}
	return verdict, err
}

// MayDisruptEach answers [MayDisrupt] for every member, by node name, from one reading. Each answer assumes that
// the other members are left alone.
func MayDisruptEach(ctx context.Context, client kubernetes.Interface, config Config) (map[string]Verdict, error) {
	config = config.withDefaults()
	if errs := append(config.validateIdentity(nil), config.validateMembership(nil)...); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	state, err := snapshot{}.refreshed(ctx, client, config)
	if err != nil {
		return nil, err
	}
	members, _ := findMembers(config, state)
	verdicts := map[string]Verdict{}
	for _, m := range members {
		switch {
		case state.budget == nil && len(members) == 1 && config.ExpectedMembers <= 1:
			verdicts[m.name] = Verdict{Allowed: true, Reason: "it is the only member"}
		case minAvailableOf(state.budget) < 0 || !selectsGuards(config, state.budget):
			verdicts[m.name] = Verdict{Reason: fmt.Sprintf("budget %s is missing or has been edited", config.budgetName())}
		default:
			verdicts[m.name] = judge(members, m, minAvailableOf(state.budget), ptr.Deref(state.budget.Spec.UnhealthyPodEvictionPolicy, policyv1.IfHealthyBudget))
		}
	}
	return verdicts, nil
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
