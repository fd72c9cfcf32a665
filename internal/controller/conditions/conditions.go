// Package conditions turns a controller's findings into conditions, and writes them to its operator's resource.
package conditions

import (
	"context"
	"fmt"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	operatorapply "github.com/openshift/client-go/operator/applyconfigurations/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

// AsExpected is the reason of a condition in its healthy state.
const AsExpected = "AsExpected"

// Reason is the cause of a condition or an event, in a word that programs may rely on.
type Reason string

// Finding is something that an administrator should know. The zero value means that nothing was found.
type Finding struct {
	Reason Reason
	// Message says what is wrong, where, and what to do. It is for people, and no code reads it back.
	Message string
}

// Found returns a Finding whose message is one bounded line, so its arguments may hold text from elsewhere.
func Found(reason Reason, format string, args ...any) Finding {
	return Finding{Reason: reason, Message: message.Clip(fmt.Sprintf(format, args...))}
}

// Error lets a Finding be returned as an error, and be found again with errors.AsType.
func (f Finding) Error() string { return f.Message }

// Findings are what one condition reports. The first gives the reason.
type Findings []Finding

// Add appends the result of [Found].
func (f *Findings) Add(reason Reason, format string, args ...any) {
	*f = append(*f, Found(reason, format, args...))
}

// Condition has the healthy status and the message allIsWell if nothing was found, and otherwise the other status.
func (f Findings) Condition(conditionType string, healthy bool, allIsWell string) operatorv1.OperatorCondition {
	if len(f) == 0 {
		return New(conditionType, healthy, AsExpected, allIsWell)
	}
	return New(conditionType, !healthy, string(f[0].Reason), message.Lines(kube.Map(f, Finding.Error)))
}

// ReasonIf returns the reason of a reported condition, or "" unless it has the given status.
func ReasonIf(reported []operatorv1.OperatorCondition, conditionType string, status operatorv1.ConditionStatus) Reason {
	found := kube.Find(reported, func(c operatorv1.OperatorCondition) bool {
		return c.Type == conditionType && c.Status == status
	})
	return Reason(found.Reason)
}

// New returns a condition that is True or False.
func New(conditionType string, status bool, reason, message string) operatorv1.OperatorCondition {
	condition := operatorv1.OperatorCondition{Type: conditionType, Reason: reason, Message: message}
	condition.Status = operatorv1.ConditionFalse
	if status {
		condition.Status = operatorv1.ConditionTrue
	}
	return condition
}

// FieldManager returns the name under which a controller applies its conditions.
func FieldManager(controllerName string) string {
	return factory.ControllerFieldManager(controllerName, "reportStatus")
}

// Apply makes wanted the full set of conditions that the field manager owns; an empty set removes them.
// It sends nothing if the cached resource has them already, and a missing resource is no error.
func Apply(
	ctx context.Context, client v1helpers.OperatorClient, fieldManager string, wanted []operatorv1.OperatorCondition,
) error {
	_, current, _, err := client.GetOperatorState()
	differs := func(c operatorv1.OperatorCondition) bool {
		old := v1helpers.FindOperatorCondition(current.Conditions, c.Type)
		return old == nil || old.Status != c.Status || old.Reason != c.Reason || old.Message != c.Message
	}
	if err == nil && (len(wanted) == 0 || slices.ContainsFunc(wanted, differs)) {
		status := operatorapply.OperatorStatus()
		for _, c := range wanted {
			status.WithConditions(operatorapply.OperatorCondition().
				WithType(c.Type).WithStatus(c.Status).WithReason(c.Reason).WithMessage(c.Message))
		}
		err = client.ApplyOperatorStatus(ctx, fieldManager, status)
	}
	if kube.IgnoreNotFound(err, kube.AnyName) != nil {
		return fmt.Errorf("reporting conditions: %w", err)
	}
	return nil
}

// Set puts a condition in a custom resource's list. The time is cut as the API server would, so that it compares equal.
func Set(list *[]metav1.Condition, c operatorv1.OperatorCondition, generation int64, now time.Time) {
	meta.SetStatusCondition(list, metav1.Condition{
		Type: c.Type, Status: metav1.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message,
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
	})
}
