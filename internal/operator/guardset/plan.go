package guardset

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	operatorv1 "github.com/openshift/api/operator/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

// memory is what one sync leaves for the next. It is dropped when the PlaneGuard is replaced.
type memory struct {
	planeGuard types.UID
	// listed are the guards of the spec, followed by those that have left it and are still to be removed.
	listed []v1alpha1.GuardStatus
	// removed are the guards whose objects are gone, until the status and the caches have caught up with that.
	removed []guardID
	timers  controller.Timers
	// reported is false until this leader has worked out conditions of its own.
	reported bool
}

// plan is what one sync does.
type plan struct {
	start []launch
	// annotate are the guards that the next leader could not learn of from the status.
	annotate []guardID
	remove   []guardID
	// successors has those of each guard that is removed.
	successors map[guardID][]guardID
	memory     memory
}

func decide(s snapshot, m memory) plan {
	p := plan{memory: listGuards(s, m), successors: map[guardID][]guardID{}}
	for _, config := range s.valid {
		wanted := launch{config: config, topology: s.topology, resumed: !s.edited()}
		running := s.running[wanted.id()]
		if running.topology != wanted.topology || !reflect.DeepEqual(running.config, config) {
			p.start = append(p.start, wanted)
		}
	}
	if s.is(operatorv1.Unmanaged) {
		return p
	}
	for _, entry := range p.memory.listed {
		id := idOf(entry)
		successors := kube.Filter(s.wanted, func(g guardID) bool { return slices.Contains(entry.Successors, g.Name) })
		awaited := func(successor guardID) bool { return !canReplace(s, successor, id) }
		switch {
		case !slices.Contains(s.wanted, id) && !slices.ContainsFunc(successors, awaited):
			p.remove, p.successors[id] = append(p.remove, id), successors
		case s.budgets[id] != nil && !s.annotated(id) && !lists(s.planeGuard.Status.Guards, id):
			p.annotate = append(p.annotate, id)
		}
	}
	return p
}

// listGuards brings the memory's lists up to date with the spec, and with what other leaders have left.
func listGuards(s snapshot, m memory) memory {
	if m.planeGuard != s.planeGuard.UID {
		m = memory{planeGuard: s.planeGuard.UID}
	}
	status := s.planeGuard.Status.Guards
	m.removed = slices.DeleteFunc(slices.Clone(m.removed), func(id guardID) bool {
		return slices.Contains(s.wanted, id) || !s.edited() && !lists(status, id) && !s.annotated(id)
	})
	known := slices.Clone(m.listed)
	isNew := func(id guardID) bool { return !lists(known, id) && !slices.Contains(m.removed, id) }
	for _, entry := range status {
		if isNew(idOf(entry)) {
			known = append(known, entry)
		}
	}
	existing := slices.AppendSeq(slices.Collect(maps.Keys(s.budgets)), maps.Keys(s.running))
	slices.SortFunc(existing, func(a, b guardID) int { return strings.Compare(a.String(), b.String()) })
	for _, id := range existing {
		// Removed also reaches the guards of a PlaneGuard that was deleted.
		if isNew(id) && !slices.Contains(s.wanted, id) && (s.annotated(id) || s.is(operatorv1.Removed)) {
			// Nothing records which of the wanted guards takes its place.
			known = append(known, v1alpha1.GuardStatus{Name: id.Name, Namespace: id.Namespace, Successors: s.names()})
		}
	}
	m.listed = followSpec(known, s.wanted)
	return m
}

// followSpec returns the wanted guards, and then each other one with its successors: the guards that were added
// when it left the spec, or since.
func followSpec(previous []v1alpha1.GuardStatus, wanted []guardID) []v1alpha1.GuardStatus {
	var listed []v1alpha1.GuardStatus
	var added []string
	for _, id := range wanted {
		index := slices.IndexFunc(previous, func(entry v1alpha1.GuardStatus) bool { return idOf(entry) == id })
		// One that was on its way out may not be Ready either.
		if index < 0 || len(previous[index].Successors) > 0 {
			added = append(added, id.Name)
		}
		listed = append(listed, v1alpha1.GuardStatus{Name: id.Name, Namespace: id.Namespace})
	}
	for _, entry := range previous {
		if slices.Contains(wanted, idOf(entry)) {
			continue
		}
		leaving := v1alpha1.GuardStatus{Name: entry.Name, Namespace: entry.Namespace}
		for _, id := range wanted {
			if slices.Contains(entry.Successors, id.Name) || slices.Contains(added, id.Name) {
				leaving.Successors = append(leaving.Successors, id.Name)
			}
		}
		listed = append(listed, leaving)
	}
	return listed
}

// canReplace reports whether the successor is Ready, and would not forget members that the leaving guard remembers.
func canReplace(s snapshot, successor, leaving guardID) bool {
	config, status := s.running[successor].config, s.running[successor].status
	remembers := config.RememberMembers && config.ExpectedMembers == 0
	if status == nil || remembers && s.rememberedMembers(successor) < s.rememberedMembers(leaving) {
		return false
	}
	unhealthy := slices.ContainsFunc(status.Members, func(m guard.MemberStatus) bool { return !m.Healthy })
	return status.Unwanted || status.Active && !unhealthy
}
