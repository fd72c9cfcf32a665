// Package roll is the record of planeguard maintenance roll, which runs a command for each member in turn: what is
// done (roll.go), which member is next (order.go), and where that is kept (store.go). It grants nothing. Each member's
// turn is an ordinary lock.
package roll

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
)

// Step says how far one member has come. It is stored before the work that it names begins.
type Step string

// The steps, in their order.
const (
	Pending  Step = "Pending"
	Draining Step = "Draining"
	// Running means that the command may have started, and that its outcome is not known.
	Running Step = "Running"
	// Failed means that the command has failed. The next run of the roll tries it again.
	Failed Step = "Failed"
	// Returning means that the command is over, and the member is not back yet.
	Returning Step = "Returning"
	Done      Step = "Done"
)

// Roll is what is stored under one name.
type Roll struct {
	Name string `json:"name"`
	// Command is a digest, since the text may have a secret in it.
	Command string `json:"command"`
	// RunBy is the user and host that last wrote it, and RunID tells that process from any other.
	RunBy   string   `json:"runBy"`
	RunID   string   `json:"runID"`
	Members []Member `json:"members"`
}

// Member is one Node's part in a roll.
type Member struct {
	Node string    `json:"node"`
	UID  types.UID `json:"uid"`
	Step Step      `json:"step"`
	// Since is when it reached the Step, by the clock of the machine that ran the roll.
	Since metav1.Time `json:"since,omitzero"`
	// Message says more about the Step, for people.
	Message string `json:"message,omitempty"`
	// Cordoned is whether the Node's cordon is the roll's own.
	Cordoned bool `json:"cordoned,omitempty"`
	// RebootsFrom is the Node's boot ID, if a reboot may have cut the command off. Another one then shows its success.
	RebootsFrom *string `json:"rebootsFrom,omitempty"`
	// Rejoins means that the command has deleted the Node. The next Node of that name is then the same member.
	Rejoins bool `json:"rejoins,omitempty"`
}

// IsUnderWay reports whether the member's work has begun, and is not over.
func (m Member) IsUnderWay() bool { return m.Step != Pending && m.Step != Done }

// HasRebooted reports whether the Node's boot ID shows the command to have succeeded.
func (m Member) HasRebooted(bootID string) bool {
	return m.RebootsFrom != nil && bootID != *m.RebootsFrom
}

// Owner is that of the roll's locks. It is the same on every machine, so that any can take them over.
func (r Roll) Owner() string { return "roll/" + r.Name }

// CountDone returns how many members are Done.
func (r Roll) CountDone() int {
	return len(kube.Filter(r.Members, func(m Member) bool { return m.Step == Done }))
}

// IsFinished reports whether it has members, and every one is Done.
func (r Roll) IsFinished() bool { return len(r.Members) > 0 && r.CountDone() == len(r.Members) }

// Find returns the entry of the Node with this UID, or nil.
func (r Roll) Find(uid types.UID) *Member {
	if i := slices.IndexFunc(r.Members, func(m Member) bool { return m.UID == uid }); i >= 0 {
		return &r.Members[i]
	}
	return nil
}

// changedAt is when a member last reached a step.
func (r Roll) changedAt() (last metav1.Time) {
	for _, m := range r.Members {
		if last.Before(&m.Since) {
			last = m.Since
		}
	}
	return last
}
