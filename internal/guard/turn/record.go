package turn

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// Annotation has a guard's record, as a JSON list.
const Annotation = "planeguard.dev/locks"

// Record is the turns of one guard, and the requests for them, in the order in which they were asked for.
type Record []Turn

// Read returns the record as the budget has it, with every turn of the service account's copy that it has lost. Either
// object may be nil. It fails only if one is damaged, and the other cannot take its place.
//
// The controller writes a grant to the copy before the budget, and removes a turn from the copy first too. So as long
// as the budget is read first, a turn that only the copy has was lost to a restore, an edit or a deletion.
func Read(budget *policyv1.PodDisruptionBudget, account *corev1.ServiceAccount) (Record, error) {
	var record, copied Record
	var err, copyErr error
	if budget != nil {
		record, err = decode(budget.Annotations[Annotation])()
	}
	if account != nil {
		copied, copyErr = decode(account.Annotations[Annotation])()
	}
	const unreadable = "annotation %s of %s %s/%s cannot be read (%w), and there is no good copy"
	// Someone else's account is never written to, so it says nothing by having no turns.
	switch hasCopy := account != nil && account.Labels[config.NameLabel] != "" && copyErr == nil; {
	case err != nil && !hasCopy:
		return nil, fmt.Errorf(unreadable, Annotation, "budget", budget.Namespace, budget.Name, err)
	case budget == nil && copyErr != nil:
		return nil, fmt.Errorf(unreadable, Annotation, "service account", account.Namespace, account.Name, copyErr)
	}
	record = slices.Clone(record)
	for _, kept := range copied {
		t := record.Find(kept.Request)
		switch {
		case t.Phase == "" || kept.Phase != Granted && slices.Index(phases, kept.Phase) > slices.Index(phases, t.Phase):
			record = record.With(kept)
		case t.GrantedAt == nil:
			// The grant may not have reached the budget. So the member counts as out, and an owner who is still
			// waiting is told yes only after the rule has been asked again.
			kept.Request, kept.Phase, kept.RenewedAt = t.Request, t.Phase, t.RenewedAt
			record = record.With(kept)
		}
	}
	return record, nil
}

var decode = kube.Memoize(func(text string) func() (Record, error) {
	var record Record
	var err error
	if text != "" {
		err = json.Unmarshal([]byte(text), &record)
	}
	if err == nil && slices.ContainsFunc(record, func(t Turn) bool { return !slices.Contains(phases, t.Phase) }) {
		err = fmt.Errorf("an entry has none of the phases %v", phases)
	}
	if err != nil {
		record = nil
	}
	return func() (Record, error) { return record, err }
})

// Encode returns the value of the annotation, which is "" if there is no turn.
func (r Record) Encode() string {
	if len(r) == 0 {
		return ""
	}
	return kube.JSON(r)
}

// Write stores the record in the object.
func (r Record) Write(object *metav1.ObjectMeta) {
	delete(object.Annotations, Annotation)
	if len(r) > 0 {
		metav1.SetMetaDataAnnotation(object, Annotation, r.Encode())
	}
}

// Copy returns what the service account keeps: the locks and drains that are held, without what changes often.
// The other turns can be worked out again.
func (r Record) Copy() (copied Record) {
	for _, t := range r {
		if t.Held() && (t.Kind() == Lock || t.Kind() == Drain) {
			if t.Pending() { // Its owner would take Granted for a yes.
				t.Phase = Waiting
			}
			t.RenewedAt, t.Replaced = *t.GrantedAt, nil
			copied = append(copied, t.In(t.Phase))
		}
	}
	return copied
}

// Find returns the request's turn, or the zero value.
func (r Record) Find(request Request) Turn {
	return kube.Find(r, func(t Turn) bool { return t.Is(request) })
}

// Of returns the node's turns of one kind, but for those that are freed.
func (r Record) Of(node string, kind Kind) (turns Record) {
	for _, t := range r {
		if t.Node == node && t.Kind() == kind && t.Phase != Freed {
			turns = append(turns, t)
		}
	}
	return turns
}

// OwnedBy returns the owner's turns.
func (r Record) OwnedBy(owner string) Record {
	return kube.Filter(r, func(t Turn) bool { return t.Owner == owner })
}

// Held returns the first turn that is held, or the zero value.
func (r Record) Held() Turn { return kube.Find(r, Turn.Held) }

// IsLocked reports whether a lock of the node has been granted, and is not over.
func (r Record) IsLocked(node string) bool { return r.Of(node, Lock).Held().Held() }

// IsAway reports whether the node has a turn that keeps its guard out of the budget: a lock until it is freed, and a
// drain until it has ended.
func (r Record) IsAway(node string) bool {
	return r.IsLocked(node) || r.Of(node, Drain).In(Granted)
}

// In reports whether some turn is in the phase.
func (r Record) In(phase Phase) bool {
	return slices.ContainsFunc(r, func(t Turn) bool { return t.Phase == phase })
}

// With returns a copy that has the turn, in its old place or else in the last.
func (r Record) With(changed Turn) Record {
	r = slices.Clone(r)
	i := slices.IndexFunc(r, func(t Turn) bool { return t.Is(changed.Request) })
	if i < 0 {
		return append(r, changed)
	}
	r[i] = changed
	return r
}

// Without returns a copy that lacks the turn.
func (r Record) Without(removed Turn) Record {
	return kube.Filter(r, func(t Turn) bool { return !t.Is(removed.Request) })
}
