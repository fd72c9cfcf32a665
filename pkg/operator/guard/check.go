package guard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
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
// always may, and so may an unready one under AlwaysAllow, and one whose drain the controller would grant past the
// budget. Without a budget only a sole member may.
//
// Unlike [Reserve] it reserves nothing, so a drain can start right after a yes. Of the Config it reads Name,
// Namespace, NodeSelectors, ExpectedMembers and DropIn, and what sets the default of NodeSelectors.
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
		verdicts[m.name] = mayDisrupt(config, state.budget, members, m)
	}
	return verdicts, nil
}

func mayDisrupt(config Config, budget *policyv1.PodDisruptionBudget, members []*member, m *member) Verdict {
	minAvailable, others := minAvailableOf(budget), int32(len(members))-1
	unhealthy := namesOf(members, func(other *member) bool { return other != m && !other.healthy() })
	locked := kube.Find(members, func(other *member) bool { return other != m && other.locked() })
	isListed := func(annotation string) bool {
		return slices.Contains(strings.Split(budget.Annotations[annotation], ","), m.name)
	}
	switch {
	case budget == nil && others == 0 && config.ExpectedMembers <= 1:
		return Verdict{Allowed: true, Reason: "it is the only member"}
	case minAvailable < 0 || !selectsGuards(config, budget):
		return Verdict{Reason: fmt.Sprintf("budget %s is missing or has been edited", config.BudgetName())}
	case m.released:
		return Verdict{Allowed: true, Reason: "it is released by its annotation"}
	case m.locked() && !m.guarded() && len(unhealthy) == 0:
		return Verdict{Allowed: true, Reason: m.lock.Describe()}
	case ptr.Equal(budget.Spec.UnhealthyPodEvictionPolicy, new(policyv1.AlwaysAllow)) &&
		m.guarded() && !m.countsAsReady():
		return Verdict{Allowed: true, Reason: "it is unready, and the policy is AlwaysAllow"}
	case isListed(downAnnotation) && !m.countsAsReady(): // A controller that has stopped leaves its list behind.
		return Verdict{Allowed: true, Reason: "it is down already, so its drain costs no vote"}
	case isListed(spareAnnotation) && len(unhealthy) == 0:
		return Verdict{Allowed: true, Reason: "every other member is healthy, and they can do without it"}
	case locked != nil:
		return Verdict{Reason: locked.lock.Describe()}
	case len(unhealthy) > 0:
		return Verdict{Reason: "other members are unhealthy or drained: " + message.List(unhealthy)}
	case others < minAvailable:
		return Verdict{Reason: fmt.Sprintf("the budget needs %d healthy members and there are %d others",
			minAvailable, others)}
	}
	return Verdict{Allowed: true, Reason: "every other member is healthy"}
}
