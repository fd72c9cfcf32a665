// Package turn is the record of a guard's turns. A turn is a member's leave to be out, and lasts from its grant until
// the member is back. Locks, drains, rollouts and releases are all turns, and differ in who asks and what ends them.
//
// The record (record.go) is an annotation of the guard's budget. Evictions write to that same object, so the API server
// puts every turn in one order. An owner only asks for a turn and ends it (client.go). The guard's controller takes it
// from phase to phase, and alone removes one that has been granted (step.go).
package turn

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// RequestLifetime is how long a request lasts unless it is renewed, so that a caller who died while waiting gets no
	// turn later. A turn that has been granted does not expire, unless it asks to.
	RequestLifetime = 30 * time.Second
	// MaxPreparation is how long the controller waits for virtual IPs to move, before it leaves them to fail over.
	MaxPreparation = 30 * time.Second

	maxOwnerLength, maxReasonLength = 128, 256
)

// Kind says who asks for a turn, and what ends it.
type Kind string

const (
	// Lock is asked for and ended by its owner.
	Lock Kind = "Lock"
	// Drain is asked for by an eviction or a deletion of the guard, and ends when the node is uncordoned.
	Drain Kind = "Drain"
	// Rollout is the controller's own, while it changes the member's guard.
	Rollout Kind = "Rollout"
	// Release is forced by an annotation of the Node, and ends when that is removed.
	Release Kind = "Release"
)

// ownerPrefix and the kind make the owner of every turn but a lock.
const ownerPrefix = "planeguard.dev/"

// Phase says how far a turn has come.
type Phase string

// The phases, in their order.
const (
	// Waiting is a request that cannot be granted yet.
	Waiting Phase = "Waiting"
	// Preparing has closed the budget. The node's virtual IPs move, and the other members are checked once more.
	Preparing Phase = "Preparing"
	// Granted means that the member may be taken down.
	Granted Phase = "Granted"
	// Ended means that the work is done, and the member is not back yet.
	Ended Phase = "Ended"
	// Freed means that an administrator has ended the turn by force. It counts for nothing, and is soon removed.
	Freed Phase = "Freed"
)

var phases = []Phase{Waiting, Preparing, Granted, Ended, Freed}

// Request is what an owner says about a turn.
type Request struct {
	Node   string `json:"node"`
	Owner  string `json:"owner"`
	Reason string `json:"reason,omitempty"`
	// ID tells two requests of one owner apart.
	ID string `json:"id,omitempty"`
	// Renewing is set by an owner that renews the lock for as long as its process lives. No other call of that owner
	// takes the lock up meanwhile.
	Renewing bool `json:"renewing,omitempty"`

	// Reboot keeps the lock until the node has another boot ID than at the grant. A node looks healthy until it goes
	// down, which may be long after the command that reboots it has returned.
	Reboot bool `json:"reboot,omitempty"`
	// SettleSeconds is how long the member must stay healthy after the work unless it reboots, if it is not known
	// whether it will.
	SettleSeconds int32 `json:"settleSeconds,omitempty"`
	// EndsAtReboot is for an owner that runs on the node, and so cannot end the lock after a reboot.
	EndsAtReboot bool `json:"endsAtReboot,omitempty"`
	// EndsAtRestart ends the lock when an operand's pod has been replaced.
	EndsAtRestart bool `json:"endsAtRestart,omitempty"`
	// EndsUnlessRenewed ends the lock when an owner that is Renewing has been silent for [RequestLifetime]. It is for
	// work that shows in the member's health for as long as it lasts.
	EndsUnlessRenewed bool `json:"endsUnlessRenewed,omitempty"`
	// JoinsOtherLocks does not wait for another owner's lock of the same node. It is for a reboot, which may be the
	// very work of that lock. It does wait while a process runs a command that has said that it will not reboot. The
	// rule is asked all the same.
	JoinsOtherLocks bool `json:"joinsOtherLocks,omitempty"`
}

// Turn is one entry of the record: a turn, or the request for it.
type Turn struct {
	Request
	Phase Phase `json:"phase"`
	// RenewedAt is by the owner's clock. The controller only looks whether it changes.
	RenewedAt metav1.Time  `json:"renewedAt"`
	GrantedAt *metav1.Time `json:"grantedAt,omitempty"`
	// BootID is the node's at the grant, and OperandPods identifies its operands' pods then.
	BootID      string `json:"bootID,omitempty"`
	OperandPods string `json:"operandPods,omitempty"`
	// DrainedIn names the boot of a member that is always cordoned. Its drain lasts until that changes.
	DrainedIn string `json:"drainedIn,omitempty"`
	// AwayLater keeps the member of an ended turn out, since it is not back under a guard that comes after this one.
	AwayLater bool `json:"awayLater,omitempty"`

	// Replaced is the owner's earlier lock whose place this one took, in case it is withdrawn.
	Replaced *Turn `json:"replaced,omitempty"`

	// Awaits is why the turn is not in its next phase. Only [Step] sets it, and it is not stored.
	Awaits Wait `json:"-"`
	// WaitingFor says the same for people. It is "" until the controller has looked.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Unverified means that the request is not granted because the guard cannot see whether that would be safe.
	Unverified bool `json:"unverified,omitempty"`
}

// New returns a request of any kind but Lock.
func New(kind Kind, node string, phase Phase, now time.Time) Turn {
	request := Request{Node: node, Owner: ownerPrefix + string(kind), ID: fmt.Sprintf("%x", now.UnixNano())}
	return Turn{Request: request, Phase: phase, RenewedAt: metav1.NewTime(now)}
}

// Kind follows from the owner.
func (r Request) Kind() Kind {
	switch r.Owner {
	case ownerPrefix + string(Drain), ownerPrefix + string(Rollout), ownerPrefix + string(Release):
		return Kind(r.Owner[len(ownerPrefix):])
	}
	return Lock
}

// Key identifies the request.
func (r Request) Key() string { return r.Node + "/" + r.Owner + "/" + r.ID }

// Is reports whether both are the same request.
func (r Request) Is(other Request) bool {
	return r.Node == other.Node && r.Owner == other.Owner && r.ID == other.ID
}

// Held reports whether the turn has been granted, and is not over.
func (t Turn) Held() bool { return t.GrantedAt != nil && t.Phase != Freed }

// AwaitsReboot reports whether a reboot was announced, and the node still has the boot ID of the grant.
func (t Turn) AwaitsReboot(bootID string) bool { return t.Reboot && bootID == t.BootID }

// SettlingTime returns how long the member must stay healthy after the work, which is at least usual.
func (t Turn) SettlingTime(bootID string, usual time.Duration) time.Duration {
	if bootID != t.BootID { // The reboot that was feared has come.
		return usual
	}
	return max(usual, time.Duration(t.SettleSeconds)*time.Second)
}

// Pending reports whether the owner is waiting for a yes.
func (t Turn) Pending() bool { return t.Phase == Waiting || t.Phase == Preparing }

// Lapsed reports whether the request has not been renewed, by a clock that may differ from its owner's.
func (t Turn) Lapsed(now time.Time) bool {
	return t.Pending() && !t.Held() && now.Sub(t.RenewedAt.Time).Abs() > RequestLifetime
}

// RenewalIsDue reports whether an owner that still wants the turn has to say so.
func (t Turn) RenewalIsDue(now time.Time) bool {
	return now.Sub(t.RenewedAt.Time).Abs() > RequestLifetime/3
}

// In returns the turn in another phase, without what the controller said of the last one.
func (t Turn) In(phase Phase) Turn {
	t.Phase, t.Awaits, t.WaitingFor, t.Unverified = phase, "", "", false
	return t
}

// Describe returns a sentence that names a lock's node, owner and reason.
func (t Turn) Describe() string {
	text := t.Node + " is locked for maintenance by " + t.Owner
	if t.Reason != "" {
		text += " (" + t.Reason + ")"
	}
	return text
}

// Validate checks the request for a lock. Its error begins with the name of the field, in lower case.
func (r Request) Validate() error {
	switch {
	case r.Owner == "":
		return errors.New("owner is empty: give a name that you can repeat to end the lock")
	case r.Kind() != Lock:
		return fmt.Errorf("owner %q is planeguard's own: give another name", r.Owner)
	}
	if err := validateText("owner", r.Owner, maxOwnerLength); err != nil {
		return err
	}
	return validateText("reason", r.Reason, maxReasonLength)
}

// validateText keeps out what could break a terminal, an event or a metric's label. Every kind of space is text.
func validateText(field, text string, limit int) error {
	if length := utf8.RuneCountInString(text); length > limit {
		return fmt.Errorf("%s has %d characters, and the limit is %d", field, length, limit)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return fmt.Errorf("%s %q must be one line of printable text", field, text)
	}
	return nil
}
