package simulation

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

const defaultSeeds = 100

var (
	seeds     = flag.Uint64("seeds", defaultSeeds, "how many seeds the simulation runs; 1 prints the whole history")
	firstSeed = flag.Uint64("first-seed", 1, "where they begin, so that several processes can share them")
)

// TestSimulation tells, for each kind of violation, the story of the seed that gets there soonest.
func TestSimulation(t *testing.T) {
	type failure struct {
		seed   uint64
		events int
	}
	granted, excused, failures := map[way]int{}, map[excuse]int{}, map[string][]failure{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		result := simulate(t, seed, *seeds == 1)
		if result.history != nil {
			t.Log("\n" + strings.Join(result.history, "\n"))
		}
		if result.violation != "" {
			failures[result.violation] = append(failures[result.violation], failure{seed, result.events})
		}
		addCounts(granted, result.granted)
		addCounts(excused, result.excused)
		if len(failures) > 0 && flag.Lookup("test.failfast").Value.String() == "true" {
			break
		}
	}
	t.Logf("granted: %v\nexcused: %v", granted, excused)
	for _, violation := range slices.Sorted(maps.Keys(failures)) {
		all := slices.SortedStableFunc(slices.Values(failures[violation]), func(a, b failure) int { return a.events - b.events })
		soonest := kube.Map(all[:min(len(all), 8)], func(f failure) uint64 { return f.seed })
		t.Errorf("%s, in %d seeds, such as %v. Replay one with -seeds 1 -first-seed %d\n%s",
			violation, len(all), soonest, soonest[0], strings.Join(simulate(t, soonest[0], true).story, "\n"))
	}
	for _, way := range []way{
		firstDrain, repeatedDrain, drainWithoutEviction,
		firstLock, repeatedLock, guardRemoval, repair,
	} {
		if granted[way] == 0 && len(failures) == 0 && *seeds >= defaultSeeds {
			t.Errorf("%s was never granted, and so never judged", way)
		}
	}
}

func TestSimulationRepeatsItself(t *testing.T) {
	for seed := range uint64(3) {
		traced := simulate(t, seed, true)
		if diff := cmp.Diff(traced.history, simulate(t, seed, true).history); diff != "" {
			t.Fatalf("two runs of seed %d differ:\n%s", seed, diff)
		}
		if plain := simulate(t, seed, false); plain.events != traced.events || !maps.Equal(plain.granted, traced.granted) {
			t.Fatalf("seed %d runs otherwise with a trace", seed)
		}
	}
}

func addCounts[K comparable](total, more map[K]int) {
	for key, count := range more {
		total[key] += count
	}
}

// storyLength is how many events before a violation its story has.
const storyLength = 20

// note adds a line to the history, if one is kept.
func (w *world) note(format string, args ...any) {
	if w.tracing && w.result.violation == "" {
		line := fmt.Sprintf("%7.1f %s", time.Since(w.started).Seconds(), strings.Repeat("    ", w.depth))
		w.result.history = append(w.result.history, line+fmt.Sprintf(format, args...))
	}
}

// event is a note that also belongs in the story.
func (w *world) event(format string, args ...any) {
	if r := &w.result; r.violation == "" {
		r.events++
		if w.note(format, args...); !w.tracing {
			return
		}
		if last := len(r.story) - 1; last > 0 && strings.HasSuffix(r.story[last], " "+format) {
			r.story = r.story[:last] // Of the same event twice, only the later matters.
		}
		r.story = append(r.story, r.history[len(r.history)-1])
	}
}

// violate ends the run. What would follow may only be a consequence.
func (w *world) violate(violation string) {
	r := &w.result
	if r.violation != "" {
		return
	}
	if w.tracing {
		w.event("VIOLATION: %s\n%s", violation, w)
		if last := len(r.story) - storyLength; last > 2 {
			r.story = slices.Replace(r.story, 1, last, "    ...")
		}
	}
	r.violation = violation
}

func describe(object metav1.Object) string {
	switch o := object.(type) {
	case *budget:
		if o == nil {
			return "no budget"
		}
		s := o.Status
		return fmt.Sprintf(
			"budget: minAvailable %s, healthy %d/%d, allowed %d, generation %d/%d, disrupted %v, turns %s",
			o.Spec.MinAvailable, s.CurrentHealthy, s.DesiredHealthy, s.DisruptionsAllowed, s.ObservedGeneration,
			o.Generation, slices.Sorted(maps.Keys(s.DisruptedPods)), describeTurns(o))
	case *corev1.Pod:
		if o == nil {
			return "no pod"
		}
		return fmt.Sprintf("pod %s: %s, Ready %t, terminating %t, %s %v, %v",
			o.Name, o.Status.Phase, kube.IsPodReady(o), o.DeletionTimestamp != nil,
			o.Spec.Containers[0].Image, o.Spec.Containers[0].Command, o.Labels)
	case *corev1.ServiceAccount:
		return fmt.Sprintf("service account %s: turns %s", o.Name, describeTurns(o))
	}
	return fmt.Sprintf("%T %s", object, object.GetName())
}

func describeTurns(holder metav1.Object) string {
	var turns []struct{ Node, Owner, ID, Phase, GrantedAt string }
	if text := holder.GetAnnotations()[turn.Annotation]; text != "" && json.Unmarshal([]byte(text), &turns) != nil {
		return "unreadable"
	}
	return fmt.Sprint(turns)
}

func (w *world) String() string {
	lines := []string{
		fmt.Sprintf("%+v, %+v, etcd %+v, operator dead: %t", w.scenario, w.settings, w.etcd, w.operator.dead), describe(w.budget()),
	}
	for _, m := range w.machines {
		states := map[string]bool{
			"API": m.runs(apiServer), "etcd": m.runs(etcd), "labelled": m.labelled, "off": m.off, "sick": m.sick,
			"etcdDead": m.etcdDead, "hidden": m.hidden, "released": m.released, "agent": m.agentAnswers(),
			"cordoned": w.nodes.get(m.name).Spec.Unschedulable, "drained": m.drain.succeeded,
			"locked": m.owner.holding != nil, "rebootDue": m.owner.rebootDue,
		}
		maps.DeleteFunc(states, func(_ string, holds bool) bool { return !holds })
		names := slices.Sorted(maps.Keys(states))
		lines = append(lines, fmt.Sprintf("%s %v: %s", m.name, names, describe(w.guardOf(m))))
	}
	return strings.Join(lines, "\n")
}
