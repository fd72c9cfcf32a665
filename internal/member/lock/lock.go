// Package lock is the record of a guard's maintenance locks, and what their owners do with it. The owners are
// planeguard maintenance, guard.Reserve and the member agent's FleetLock server.
//
// The record is an annotation of the guard's budget. Evictions write to that same object, so the API server puts every
// lock and every drain in one order. An owner only asks for a lock and ends it (client.go). The guard's controller
// alone grants it and frees it.
package lock

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/kube"
)

// Annotation has a guard's locks, as a JSON list in the order in which they were asked for.
const Annotation = "planeguard.dev/locks"

// BudgetName returns the name of a guard's budget.
func BudgetName(guard string) string { return guard + "-guard-pdb" }

const (
	// RequestLifetime is how long the controller keeps a request that is not renewed, so that a caller who died while
	// waiting gets no lock later. A lock that has been granted never expires.
	RequestLifetime = 30 * time.Second

	maxOwnerLength, maxReasonLength = 128, 256
)

// Phase says how far a lock has come.
type Phase string

// The phases, in their order.
const (
	// Waiting is a request that cannot be granted yet.
	Waiting Phase = "Waiting"
	// Preparing has closed the budget, and waits for the node's virtual IPs to move.
	Preparing Phase = "Preparing"
	// Granted means that the owner may take the member down.
	Granted Phase = "Granted"
	// Ended means that the owner is done, and the member is not back yet.
	Ended Phase = "Ended"
)

// Request is what an owner says about a lock.
type Request struct {
	Node   string `json:"node"`
	Owner  string `json:"owner"`
	Reason string `json:"reason,omitempty"`
	// Reboot keeps the lock until the node has another boot ID than at the grant. A node looks healthy until it goes
	// down, which may be long after the command that reboots it has returned.
	Reboot bool `json:"reboot,omitempty"`
	// EndsAtReboot is for an owner that runs on the node, and so cannot end the lock after a reboot.
	EndsAtReboot bool `json:"endsAtReboot,omitempty"`
}

// Lock is the lock of one node, or the request for it.
type Lock struct {
	Request
	Phase Phase `json:"phase"`
	// RenewedAt is by the owner's clock. The controller only looks whether it changes.
	RenewedAt metav1.Time `json:"renewedAt"`
	// GrantedAt stays set if the owner asks again for a lock that it has ended.
	GrantedAt *metav1.Time `json:"grantedAt,omitempty"`
	// BootID is the node's at the grant.
	BootID string `json:"bootID,omitempty"`
	// DrainedIn is set if the member was drained at the grant, and its cordon could not show that. It names the boot.
	DrainedIn string `json:"drainedIn,omitempty"`
	// WaitingFor says, for people, why the lock is not granted or not freed. It is "" until the controller has looked.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Unverified means that the request is not granted because the guard cannot see whether that would be safe.
	Unverified bool `json:"unverified,omitempty"`
}

// Held reports whether the lock has been granted, and not yet freed.
func (l Lock) Held() bool { return l.GrantedAt != nil }

// Pending reports whether the owner is waiting for a grant.
func (l Lock) Pending() bool { return l.Phase == Waiting || l.Phase == Preparing }

// In returns the lock in another phase, without what the controller said of the last one.
func (l Lock) In(phase Phase) Lock {
	l.Phase, l.WaitingFor, l.Unverified = phase, "", false
	return l
}

// Describe returns a sentence that names the node, the owner and the reason.
func (l Lock) Describe() string {
	text := l.Node + " is locked for maintenance by " + l.Owner
	if l.Reason != "" {
		text += " (" + l.Reason + ")"
	}
	return text
}

// Locks are those of one guard, at most one for each node.
type Locks []Lock

// Read returns the locks that the object records.
func Read(object metav1.Object) (Locks, error) {
	text := object.GetAnnotations()[Annotation]
	if text == "" {
		return nil, nil
	}
	locks, err := decode(text)()
	if err != nil {
		return nil, fmt.Errorf("annotation %s of %s/%s cannot be read (%w); if no maintenance is under way, remove it",
			Annotation, object.GetNamespace(), object.GetName(), err)
	}
	return slices.Clone(locks), nil
}

var decode = kube.Memoize(func(text string) func() (Locks, error) {
	var locks Locks
	err := json.Unmarshal([]byte(text), &locks)
	return func() (Locks, error) { return locks, err }
})

// Encode returns the value of the annotation, which is "" if there is no lock.
func (all Locks) Encode() string {
	if len(all) == 0 {
		return ""
	}
	return kube.JSON(all)
}

// Write records the locks in the object.
func (all Locks) Write(object *metav1.ObjectMeta) {
	delete(object.Annotations, Annotation)
	if len(all) > 0 {
		metav1.SetMetaDataAnnotation(object, Annotation, all.Encode())
	}
}

// Of returns the node's lock, or the zero value.
func (all Locks) Of(node string) Lock {
	return kube.Find(all, func(l Lock) bool { return l.Node == node })
}

// With returns a copy in which the lock has the place of its node's, or else the last.
func (all Locks) With(changed Lock) Locks {
	all = slices.Clone(all)
	i := slices.IndexFunc(all, func(l Lock) bool { return l.Node == changed.Node })
	if i < 0 {
		return append(all, changed)
	}
	all[i] = changed
	return all
}

// Without returns a copy that has no lock for the node.
func (all Locks) Without(node string) Locks {
	return kube.Filter(all, func(l Lock) bool { return l.Node != node })
}

// Withdrawn returns a copy without the node's request. A lock that has been granted goes back to Ended, since its
// member may still be down.
func (all Locks) Withdrawn(node string) Locks {
	if l := all.Of(node); l.Held() {
		return all.With(l.In(Ended))
	}
	return all.Without(node)
}

// Validate returns an error that begins with the name of the field, in lower case.
func (r Request) Validate() error {
	if r.Owner == "" {
		return errors.New("owner is empty: give a name that you can repeat to end the lock")
	}
	if err := validateText("owner", r.Owner, maxOwnerLength); err != nil {
		return err
	}
	return validateText("reason", r.Reason, maxReasonLength)
}

// validateText keeps out what could break a terminal, an event or a metric's label.
func validateText(field, text string, limit int) error {
	if length := utf8.RuneCountInString(text); length > limit {
		return fmt.Errorf("%s has %d characters, and the limit is %d", field, length, limit)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("%s %q must be one line of printable text", field, text)
	}
	return nil
}
