package controller

import (
	"errors"
	"fmt"
	"sync"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/management"
	"github.com/openshift/library-go/pkg/operator/v1helpers"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	// undecidedRecheck catches a conditional's cache becoming synced, for which there is no event.
	undecidedRecheck = time.Second
	failedRecheck    = 5 * time.Second
)

// Management is what is wanted of a controller now.
type Management struct {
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

// Conditionals is the public conditional.Pair, which lies above this package.
type Conditionals struct {
	Create, Delete func() (bool, error)
	Informers      []factory.Informer
}

// State asks both conditionals. If either fails or both say yes, it returns Unmanaged and an error.
func (c Conditionals) State() (operatorv1.ManagementState, error) {
	remove, err := ask(c.Delete, false)
	if err != nil {
		return operatorv1.Unmanaged, fmt.Errorf("the delete conditional failed: %w", err)
	}
	create, err := ask(c.Create, !remove)
	switch {
	case err != nil:
		return operatorv1.Unmanaged, fmt.Errorf("the create conditional failed: %w", err)
	case create && remove:
		return operatorv1.Unmanaged, errors.New("the create and delete conditionals are both true")
	case create:
		return operatorv1.Managed, nil
	case remove:
		return operatorv1.Removed, nil
	}
	return operatorv1.Unmanaged, nil
}

func ask(conditional func() (bool, error), ifNil bool) (bool, error) {
	if conditional == nil {
		return ifNil, nil
	}
	return conditional()
}

// ManagementReader reads the Management from caches.
type ManagementReader struct {
	operator     v1helpers.OperatorClient
	conditionals Conditionals
	// IgnoresState leaves the decision to the conditionals alone. Set it before the first Read.
	IgnoresState bool

	mu sync.Mutex
	// spec and status stay in force while the operator's resource is missing. Before it is seen, nothing is touched.
	spec   *operatorv1.OperatorSpec
	status operatorv1.OperatorStatus
}

// NewManagementReader returns a reader. A nil operator counts as Managed.
func NewManagementReader(operator v1helpers.OperatorClient, conditionals Conditionals) *ManagementReader {
	return &ManagementReader{operator: operator, conditionals: conditionals}
}

// Triggers returns those that tell of a change in the Management, followed by the others.
func (r *ManagementReader) Triggers(others ...Trigger) Triggers {
	var triggers Triggers
	if r.operator != nil {
		triggers = On(r.operator.Informer())
	}
	for _, informer := range r.conditionals.Informers {
		triggers = append(triggers, Trigger{Informer: informer, Optional: true})
	}
	return append(triggers, others...)
}

// Read may be called by several workers at once.
func (r *ManagementReader) Read() (Management, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := operatorv1.Managed
	if r.operator != nil {
		spec, status, _, err := r.operator.GetOperatorState()
		if err == nil {
			r.spec, r.status = spec, *status
		} else if !kube.IsNotFound(err, kube.AnyName) {
			return Management{}, err
		}
		if !r.IgnoresState {
			state = supportedState(r.spec)
		}
	}
	m := Management{State: state, Reason: string(state), Why: "managementState is " + string(state)}
	if state == operatorv1.Managed {
		m = r.askConditionals()
	}
	m.Reported = r.status.Conditions
	return m, nil
}

func (r *ManagementReader) askConditionals() Management {
	state, err := r.conditionals.State()
	m := Management{State: state}
	switch {
	case err != nil:
		m.Reason, m.Why = "ConditionalFailed", message.Clip(err.Error())
		m.Failed, m.Recheck = true, failedRecheck
	case state == operatorv1.Unmanaged:
		m.Reason, m.Why, m.Recheck = "Undecided", "its conditionals have not decided", undecidedRecheck
	case state == operatorv1.Removed:
		m.Reason, m.Why = "NotWanted", "its delete conditional is true, as on a single-node cluster"
	}
	return m
}

// supportedState ignores a state that the operator has told library-go it does not support.
func supportedState(spec *operatorv1.OperatorSpec) operatorv1.ManagementState {
	switch {
	case spec == nil, spec.ManagementState == operatorv1.Unmanaged && !management.IsOperatorAlwaysManaged():
		return operatorv1.Unmanaged
	case spec.ManagementState == operatorv1.Removed && !management.IsOperatorNotRemovable():
		return operatorv1.Removed
	}
	return operatorv1.Managed
}
