package guardset

import (
	"slices"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

// identity is what a guard's objects are found by.
type identity struct{ namespace, name string }

func identityOf(entry v1alpha1.GuardStatus) identity {
	return identity{namespace: entry.Namespace, name: entry.Name}
}

func (i identity) String() string { return i.namespace + "/" + i.name }

// nextRoster returns status.guards for a spec that wants the given guards: those first, then the ones that are
// leaving, each with the successors it waits for.
//
// The roster is how a removed entry is told from a lost PlaneGuard. Only a guard that this very object has
// listed is ever removed, and a new PlaneGuard starts with an empty status.
func nextRoster(previous []v1alpha1.GuardStatus, wanted []identity) []v1alpha1.GuardStatus {
	var roster []v1alpha1.GuardStatus
	var added []string
	for _, id := range wanted {
		index := slices.IndexFunc(previous, func(entry v1alpha1.GuardStatus) bool { return identityOf(entry) == id })
		// One that was on its way out may not be Ready either.
		if index < 0 || len(previous[index].Successors) > 0 {
			added = append(added, id.name)
		}
		roster = append(roster, v1alpha1.GuardStatus{Name: id.name, Namespace: id.namespace})
	}
	for _, entry := range previous {
		if slices.Contains(wanted, identityOf(entry)) {
			continue
		}
		leaving := v1alpha1.GuardStatus{Name: entry.Name, Namespace: entry.Namespace}
		for _, id := range wanted {
			if slices.Contains(entry.Successors, id.name) || slices.Contains(added, id.name) {
				leaving.Successors = append(leaving.Successors, id.name)
			}
		}
		roster = append(roster, leaving)
	}
	return roster
}
