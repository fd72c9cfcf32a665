// Package conditions writes a controller's conditions to its operator's resource.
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

	"github.com/planeguard/planeguard/internal/kube"
)

// AsExpected is the reason of a condition in its healthy state.
const AsExpected = "AsExpected"

// New returns a condition that is True or False.
func New(conditionType string, status bool, reason, message string) operatorv1.OperatorCondition {
	condition := operatorv1.OperatorCondition{Type: conditionType, Status: operatorv1.ConditionFalse, Reason: reason, Message: message}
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
func Apply(ctx context.Context, client v1helpers.OperatorClient, fieldManager string, wanted []operatorv1.OperatorCondition) error {
	_, current, _, err := client.GetOperatorState()
	if err == nil && (len(wanted) == 0 || !allPresent(current.Conditions, wanted)) {
		status := operatorapply.OperatorStatus()
		for _, condition := range wanted {
			status.WithConditions(operatorapply.OperatorCondition().
				WithType(condition.Type).WithStatus(condition.Status).WithReason(condition.Reason).WithMessage(condition.Message))
		}
		err = client.ApplyOperatorStatus(ctx, fieldManager, status)
	}
	if err != nil && !kube.IsNotFound(err, kube.AnyName) {
		return fmt.Errorf("reporting conditions: %w", err)
	}
	return nil
}

func allPresent(current, wanted []operatorv1.OperatorCondition) bool {
	return !slices.ContainsFunc(wanted, func(condition operatorv1.OperatorCondition) bool {
		found := v1helpers.FindOperatorCondition(current, condition.Type)
		return found == nil || found.Status != condition.Status || found.Reason != condition.Reason || found.Message != condition.Message
	})
}

// Set puts a condition in a custom resource's list. The time is cut as the API server would, so that it compares equal.
func Set(list *[]metav1.Condition, c operatorv1.OperatorCondition, generation int64, now time.Time) {
	meta.SetStatusCondition(list, metav1.Condition{
		Type: c.Type, Status: metav1.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message,
		ObservedGeneration: generation, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
	})
}
