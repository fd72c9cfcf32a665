package controller

import (
	"sync"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/management"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

const (
	// undecidedRecheck catches a conditional's cache becoming synced, for which there is no event.
	undecidedRecheck = time.Second
	failedRecheck    = 5 * time.Second
)

// Management is what is wanted of a controller now.
type Management struct {
	Decision conditional.Decision
	// State joins the operator's managementState and the controller's conditionals: Managed keeps the controller's
	// objects up to date, Unmanaged leaves them as they are, and Removed deletes them.
	State operatorv1.ManagementState
	// Reason and Why explain any State but Managed. Why is a clause that can follow "because".
	Reason, Why string
	// Failed is whether a conditional could not answer.
	Failed bool
	// Recheck is when to ask again if no event comes, or zero.
	Recheck time.Duration
	// Reported are the conditions now on the operator's resource, which an earlier process may have written.
	Reported []operatorv1.OperatorCondition
}

// Finding explains any State but Managed. The consequence is a sentence that "because" can follow.
func (m Management) Finding(consequence string) conditions.Finding {
	return conditions.Found(conditions.Reason(m.Reason), "%s because %s", consequence, m.Why)
}

// ReasonIf returns the reason of a reported condition, or "" unless it has the given status.
func (m Management) ReasonIf(conditionType string, status operatorv1.ConditionStatus) conditions.Reason {
	condition := v1helpers.FindOperatorCondition(m.Reported, conditionType)
	if condition == nil || condition.Status != status {
		return ""
	}
	return conditions.Reason(condition.Reason)
}

// MessageIfTrue returns the message of a reported condition, or "" unless it is True.
func (m Management) MessageIfTrue(conditionType string) string {
	return m.message(conditionType, operatorv1.ConditionTrue)
}

// MessageIfFalse returns the message of a reported condition, or "" unless it is False.
func (m Management) MessageIfFalse(conditionType string) string {
	return m.message(conditionType, operatorv1.ConditionFalse)
}

func (m Management) message(conditionType string, status operatorv1.ConditionStatus) string {
	if condition := v1helpers.FindOperatorCondition(m.Reported, conditionType); condition != nil && condition.Status == status {
		return condition.Message
	}
	return ""
}

// ManagementReader asks for the mandate.
type ManagementReader struct {
	// Operator may be nil, which counts as Managed.
	Operator    v1helpers.OperatorClient
	Conditional conditional.Pair

	mu sync.Mutex
	// last stands while the operator's resource is missing. Until it is first read, nothing is touched.
	last *operatorv1.OperatorStatus
	// management belongs to last.
	management operatorv1.ManagementState
}

// Read uses only caches.
func (r *ManagementReader) Read() (Management, error) {
	m, err := r.read()
	m.State = [...]operatorv1.ManagementState{operatorv1.Unmanaged, operatorv1.Managed, operatorv1.Removed}[m.Decision]
	return m, err
}

func (r *ManagementReader) read() (Management, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var m Management
	if r.Operator != nil {
		spec, status, _, err := r.Operator.GetOperatorState()
		if err == nil {
			r.management, r.last = honoured(spec.ManagementState), status
		} else if !apierrors.IsNotFound(err) {
			return m, err
		}
		if r.last != nil {
			m.Reported = r.last.Conditions
		}
		if r.last == nil || r.management == operatorv1.Unmanaged {
			m.Reason, m.Why = "Unmanaged", "managementState is Unmanaged"
			return m, nil
		}
		if r.management == operatorv1.Removed {
			m.Decision, m.Reason, m.Why = conditional.Delete, "Removed", "managementState is Removed"
			return m, nil
		}
	}
	var err error
	switch m.Decision, err = r.Conditional.Decide(); {
	case err != nil:
		m.Reason, m.Why, m.Failed, m.Recheck = "ConditionalFailed", message.Clip(err.Error()), true, failedRecheck
	case m.Decision == conditional.Leave:
		m.Reason, m.Why, m.Recheck = "Undecided", "its conditionals have not decided", undecidedRecheck
	case m.Decision == conditional.Delete:
		m.Reason, m.Why = "NotWanted", "its delete conditional is true, as on a single-node cluster"
	}
	return m, nil
}

// honoured ignores a state that the operator has told library-go it does not support.
func honoured(state operatorv1.ManagementState) operatorv1.ManagementState {
	if state == operatorv1.Removed && management.IsOperatorNotRemovable() || state == operatorv1.Unmanaged && management.IsOperatorAlwaysManaged() {
		return operatorv1.Managed
	}
	return state
}
