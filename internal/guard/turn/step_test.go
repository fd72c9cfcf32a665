package turn

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/kube"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// lock returns a turn of m1. From Granted on it is held. The owner may have a slash and the request's ID after it.
func lock(owner string, phase Phase) Turn {
	t := Turn{Request: Request{Node: "m1"}, Phase: phase, RenewedAt: metav1.NewTime(start)}
	t.Owner, t.ID, _ = strings.Cut(owner, "/")
	if !t.Pending() {
		t.GrantedAt, t.BootID = new(metav1.NewTime(start)), "first"
	}
	return t
}

// text has each turn's node, owner or kind, phase, and what it waits for.
func (r Record) text() string {
	return strings.Join(kube.Map(r, func(t Turn) string {
		who := string(t.Kind())
		if t.Kind() == Lock {
			who = strings.TrimSuffix(t.Owner+"/"+t.ID, "/")
		}
		return strings.TrimSuffix(fmt.Sprintf("%s %s %s(%s)", t.Node, who, t.Phase, t.Awaits), "()")
	}), ", ")
}

// world is three healthy members, of which nothing keeps a turn waiting until a script says so.
type world struct {
	record     Record
	m1, m2, m3 Member
	now        time.Time
	// silent has the IDs of the requests that are not renewed.
	silent                          []string
	unchecked, uncertain, unsettled bool
	floor                           int
	missingVoters                   []string
}

func newWorld() *world {
	member := func(name string) Member {
		return Member{Name: name, BootID: "first", Healthy: true, Uncounted: true, Prepared: true}
	}
	return &world{m1: member("m1"), m2: member("m2"), m3: member("m3"), now: start}
}

func (w *world) ask(node, owner string, changes ...func(*Request)) {
	t := lock(owner, Waiting)
	t.Node = node
	for _, change := range changes {
		change(&t.Request)
	}
	w.record = w.record.With(t)
}

// has gives the owner a lock of m1.
func (w *world) has(owner string, changes ...func(*Request)) {
	w.ask("m1", owner, changes...)
	w.step()
	w.step()
}

func (w *world) end(i int) { w.record[i] = w.record[i].In(Ended) }

func renewing(r *Request)  { r.Renewing = true }
func rebooting(r *Request) { r.Reboot = true }

func (w *world) members() []Member {
	return kube.Filter([]Member{w.m1, w.m2, w.m3}, func(m Member) bool { return m.Name != "" })
}

func (w *world) view(record Record) rule.View {
	v := rule.View{Floor: w.floor, MissingVoters: w.missingVoters}
	for _, t := range record {
		if t.Phase == Waiting {
			v.Queue = append(v.Queue, t.Node)
		}
	}
	for _, m := range w.members() {
		state := rule.InService
		hasTurn := func(t Turn) bool { return t.Node == m.Name && (t.Held() || t.Phase == Preparing) }
		if !m.Healthy || slices.ContainsFunc(record, hasTurn) {
			state = rule.Out
		}
		v.Members = append(v.Members, rule.Member{Name: m.Name, State: state, Released: m.Released})
	}
	return v
}

func (w *world) step() {
	w.now = w.now.Add(time.Second)
	w.record = Step(w.record, Input{
		Now: w.now, Members: w.members(), View: w.view, Uncertain: w.uncertain,
		Checked: func(record Record) rule.View {
			v := w.view(record)
			if w.unchecked {
				v.Members[2].State = rule.Down
			}
			return v
		},
		Silent:  func(t Turn) bool { return slices.Contains(w.silent, t.ID) },
		Settled: func(Turn) bool { return !w.unsettled },
	})
}

func TestStep(t *testing.T) {
	// Each line of a script changes the world, and says what the record is one step later.
	type script []struct {
		change func(*world)
		want   string
	}
	nothing := func(*world) {}
	for name, lines := range map[string]script{
		"a lock meets each wait in its order": {
			{func(w *world) {
				w.m1.Uncounted, w.m1.Prepared, w.m1.InBudget, w.unchecked, w.m2.Healthy = false, false, true, true, false
				w.ask("m1", "alice")
			}, "m1 alice Waiting(Rule)"},
			{func(w *world) { w.m2.Healthy = true }, "m1 alice Preparing(Budget)"},
			{nothing, "m1 alice Preparing(Budget)"},
			{func(w *world) { w.m1.Uncounted = true }, "m1 alice Preparing(Preparation)"},
			{func(w *world) { w.m1.Prepared = true }, "m1 alice Preparing(Check)"},
			{func(w *world) { w.unchecked, w.uncertain = false, true }, "m1 alice Preparing(Check)"},
			{func(w *world) { w.uncertain = false }, "m1 alice Preparing(Unlabelling)"},
			{func(w *world) { w.m1.InBudget = false }, "m1 alice Granted"},
			{func(w *world) { w.end(0); w.m1.Healthy, w.unsettled = false, true }, "m1 alice Ended(Health)"},
			{func(w *world) { w.m1.Healthy, w.uncertain = true, true }, "m1 alice Ended(Health)"},
			{func(w *world) { w.uncertain = false }, "m1 alice Ended(Settling)"},
			{func(w *world) { w.unsettled = false }, ""},
		},
		"a failure during the preparation sends the request back": {
			{func(w *world) { w.ask("m1", "alice") }, "m1 alice Preparing(Budget)"},
			{func(w *world) { w.m3.Healthy = false }, "m1 alice Waiting(Rule)"},
		},
		"requests are served in order, and the next starts as one ends": {
			{func(w *world) { w.ask("m3", "alice"); w.ask("m1", "bob") }, "m3 alice Preparing(Budget), m1 bob Waiting(Rule)"},
			{func(w *world) { w.ask("m2", "carol") }, "m3 alice Granted, m1 bob Waiting(Rule), m2 carol Waiting(Rule)"},
			{func(w *world) { w.end(0) }, "m1 bob Preparing(Budget), m2 carol Waiting(Rule)"},
		},
		"of two that are being prepared, only one is granted": {
			{func(w *world) {
				w.m2.Cordoned, w.record = true, Record{lock("alice", Preparing), New(Drain, "m2", Preparing, start)}
			}, "m1 alice Waiting(Rule), m2 Drain Granted"},
		},
		"a request lapses, and a grant never does": {
			{func(w *world) { w.has("alice/1"); w.ask("m2", "bob/2") }, "m1 alice/1 Granted, m2 bob/2 Waiting(Rule)"},
			{func(w *world) { w.silent = []string{"1", "2"} }, "m1 alice/1 Granted"},
		},
		"a grant that reached only the copy needs a yes, however long its owner is silent": {
			{func(w *world) {
				w.record, w.silent, w.m2.Healthy = Record{lock("alice/1", Granted).In(Preparing)}, []string{"1"}, false
			}, "m1 alice/1 Waiting(Rule)"},
			{nothing, "m1 alice/1 Waiting(Rule)"},
			{func(w *world) { w.m2.Healthy = true; w.step() }, "m1 alice/1 Granted"},
		},
		// Were it Granted for one step, the controller would delete the guard of a member that is back in service.
		"a drain whose grant reached only the copy ends with its cordon": {
			{func(w *world) { w.record = Record{grant(New(Drain, "m1", Waiting, start), w.m1, start).In(Waiting)} }, "m1 Drain Ended(Health)"},
		},
		"an ended lock outlasts its node's labels for as long as that may have a vote": {
			{func(w *world) { w.has("alice", rebooting); w.end(0); w.m1.Name, w.missingVoters = "", []string{"1"} }, "m1 alice Ended(Health)"},
			{func(w *world) { w.m1.Name, w.missingVoters = "m1", nil }, "m1 alice Ended(Reboot)"},
			{func(w *world) { w.m1.Name = "" }, ""},
		},
		"asking again runs the rule again": {
			{func(w *world) { w.has("alice/1"); w.m2.Healthy = false; w.ask("m1", "alice/2") }, "m1 alice/1 Granted, m1 alice/2 Waiting(Rule)"},
			{func(w *world) { w.m2.Healthy = true }, "m1 alice/1 Granted, m1 alice/2 Preparing(Budget)"},
			{nothing, "m1 alice/2 Granted"},
		},
		"another owner waits until the member is back": {
			{func(w *world) { w.has("alice"); w.ask("m1", "bob") }, "m1 alice Granted, m1 bob Waiting(OtherLock)"},
			{func(w *world) { w.end(0); w.unsettled = true }, "m1 alice Ended(Settling), m1 bob Waiting(OtherLock)"},
			{func(w *world) { w.unsettled = false }, "m1 bob Preparing(Budget)"},
		},
		"but does not keep the lock's own owner from asking again": {
			{func(w *world) { w.has("alice/1"); w.ask("m1", "bob"); w.has("alice/2") }, "m1 bob Waiting(OtherLock), m1 alice/2 Granted"},
		},
		"two owners of one node go in the order in which they asked": {
			{func(w *world) { w.ask("m1", "bob"); w.ask("m1", "alice") }, "m1 bob Preparing(Budget), m1 alice Waiting(OtherLock)"},
		},
		"two runs of one owner share no lock, unless the first has died": {
			{func(w *world) { w.has("alice/1", renewing); w.ask("m1", "alice/2", renewing) }, "m1 alice/1 Granted, m1 alice/2 Waiting(OtherLock)"},
			{func(w *world) { w.silent = []string{"1"}; w.step() }, "m1 alice/2 Granted"},
		},
		"a run inside its owner's lock does not end that": {
			{func(w *world) { w.has("alice/1"); w.has("alice/2", renewing) }, "m1 alice/1 Granted, m1 alice/2 Granted"},
			{func(w *world) { w.end(1) }, "m1 alice/1 Granted"},
		},
		"a reboot that was announced is waited for, also under a later lock": {
			{func(w *world) { w.has("alice/1", rebooting); w.end(0) }, "m1 alice/1 Ended(Reboot)"},
			{func(w *world) { w.has("alice/2"); w.end(0) }, "m1 alice/2 Ended(Reboot)"},
			{func(w *world) { w.m1.BootID = "second" }, ""},
		},
		"one that has come is not waited for again": {
			{func(w *world) { w.has("alice/1", rebooting); w.m1.BootID = "second"; w.has("alice/2"); w.end(0) }, ""},
		},
		"a lock can end at a reboot": {
			{func(w *world) { w.has("alice", func(r *Request) { r.EndsAtReboot = true }) }, "m1 alice Granted"},
			{func(w *world) { w.m1.BootID = "second" }, "m1 alice Ended(Health)"},
		},
		"or at an operand's restart": {
			{func(w *world) { w.m1.OperandPods = "old"; w.has("alice", func(r *Request) { r.EndsAtRestart = true }) }, "m1 alice Granted"},
			{func(w *world) { w.m1.OperandPods = "new" }, "m1 alice Ended(Health)"},
		},
		"or when its owner falls silent, but only if it asks to": {
			{func(w *world) { w.has("alice/a", func(r *Request) { r.Renewing = true }); w.silent = []string{"a"} }, "m1 alice/a Granted"},
			{func(w *world) { w.record[0].EndsUnlessRenewed, w.silent = true, nil }, "m1 alice/a Granted"},
			{func(w *world) { w.silent, w.m1.Healthy = []string{"a"}, false }, "m1 alice/a Ended(Health)"},
			{func(*world) {}, "m1 alice/a Ended(Health)"},
			{func(w *world) { w.m1.Healthy = true }, ""},
		},
		"a lock outlives its Node until its owner ends it": {
			{func(w *world) { w.has("alice", func(r *Request) { r.EndsAtReboot = true }); w.m1 = Member{} }, "m1 alice Granted"},
			{func(w *world) { w.end(0) }, ""},
		},
		"a lock that is freed goes at once": {
			{func(w *world) { w.m1.Healthy, w.record = false, Record{lock("alice", Freed)} }, ""},
		},
		"a drain that the API server has granted takes the place of its request": {
			{func(w *world) { w.m1.Cordoned, w.record = true, Record{New(Drain, "m1", Waiting, start)} }, "m1 Drain Waiting(Eviction)"},
			{func(w *world) { w.m1.Drained, w.m1.Healthy = true, false }, "m1 Drain Granted"},
			{func(w *world) { w.m1.Drained, w.m1.Cordoned = false, false }, "m1 Drain Ended(Health)"},
			{nothing, "m1 Drain Ended(Health)"},
			{func(w *world) { w.m1.Healthy = true }, ""},
		},
		"a drain's request goes with the cordon": {
			{func(w *world) { w.record = Record{New(Drain, "m1", Waiting, start)} }, ""},
		},
		"that of a member which is always cordoned goes with its boot": {
			{func(w *world) {
				w.m1.Cordoned, w.m1.Boot, w.record = true, "first", Record{New(Drain, "m1", Waiting, start)}
				w.record[0].DrainedIn = "first"
			}, "m1 Drain Waiting(Eviction)"},
			{func(w *world) { w.m1.Boot = "second" }, ""},
		},
		"a member that is always cordoned is drained until its next boot": {
			{func(w *world) { w.m1.Cordoned, w.m1.Boot, w.m1.Drained = true, "first", true }, "m1 Drain Granted"},
			{func(w *world) { w.m1.Drained = false }, "m1 Drain Granted"},
			{func(w *world) { w.m1.Boot = "second" }, "m1 Drain Ended(Health)"},
		},
		"with no webhook, a drain is granted only if the rule says yes": {
			{func(w *world) { w.m1.Cordoned, w.m1.AwaitsDrainGrant, w.m2.Healthy = true, true, false }, ""},
			{func(w *world) { w.m2.Healthy = true }, "m1 Drain Granted"},
		},
		"a rollout waits for the other members, and not for the floor": {
			{func(w *world) { w.m1.NeedsRollout, w.m2.Healthy, w.floor = true, false, 3 }, ""},
			{func(w *world) { w.m2.Healthy = true }, "m1 Rollout Preparing(Budget)"},
			{nothing, "m1 Rollout Granted"},
			{func(w *world) { w.m2.Healthy = false }, "m1 Rollout Ended(Health)"},
		},
		"a release needs no yes, and lasts until the member is back": {
			{func(w *world) { w.has("alice"); w.m2.Released, w.m2.Healthy = true, false }, "m1 alice Granted, m2 Release Granted"},
			{func(w *world) { w.m2.Released = false }, "m1 alice Granted, m2 Release Ended(Health)"},
			{func(w *world) { w.m2.Healthy = true }, "m1 alice Granted"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			for i, line := range lines {
				line.change(w)
				before := w.record
				encoded := before.Encode()
				w.step()
				require.Equal(t, line.want, w.record.text(), "line %d", i+1)
				require.Equal(t, encoded, before.Encode(), "Step has changed its input")
			}
		})
	}
}
