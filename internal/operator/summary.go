package operator

import (
	"context"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/status"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/internal/controller/conditions"
)

// summaryTypes each sum up the conditions whose types end in them. The status is the healthy one.
var summaryTypes = []operatorv1.OperatorCondition{
	{Type: "Available", Status: operatorv1.ConditionTrue},
	{Type: "Degraded", Status: operatorv1.ConditionFalse},
	{Type: "DrainAllowed", Status: operatorv1.ConditionTrue},
	{Type: "Progressing", Status: operatorv1.ConditionFalse},
	{Type: "Protected", Status: operatorv1.ConditionTrue},
	{Type: "Upgradeable", Status: operatorv1.ConditionTrue},
}

// newSummaryController puts on the PlaneGuard what a ClusterOperator would show, for clusters that have none.
func newSummaryController(client v1helpers.OperatorClient, recorder events.Recorder) factory.Controller {
	const controllerName = "Summary"
	sync := func(ctx context.Context, _ factory.SyncContext) error {
		spec, details, _, err := withoutSummary{client}.GetOperatorState()
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		summary := summarise(spec.ManagementState, details.Conditions)
		return conditions.Apply(ctx, client, factory.ControllerFieldManager(controllerName, "reportStatus"), summary)
	}
	return factory.New().WithInformers(client.Informer()).ResyncEvery(time.Minute).WithSync(sync).ToController(controllerName, recorder)
}

func summarise(state operatorv1.ManagementState, details []operatorv1.OperatorCondition) []operatorv1.OperatorCondition {
	var summary []operatorv1.OperatorCondition
	for _, healthy := range summaryTypes {
		union := status.UnionCondition(healthy.Type, healthy.Status, nil, details...)
		if state == operatorv1.Unmanaged {
			union = operatorv1.OperatorCondition{Type: healthy.Type, Status: operatorv1.ConditionUnknown, Reason: "Unmanaged", Message: "managementState is Unmanaged"}
		} else if union.Status == healthy.Status {
			union.Message = "All is well"
		}
		summary = append(summary, union)
	}
	return summary
}

// withoutSummary hides the summary from whatever sums up conditions. Degraded ends in "Degraded", so it would
// count itself and never clear.
type withoutSummary struct{ v1helpers.OperatorClient }

func (c withoutSummary) GetOperatorState() (*operatorv1.OperatorSpec, *operatorv1.OperatorStatus, string, error) {
	spec, state, resourceVersion, err := c.OperatorClient.GetOperatorState()
	if err != nil {
		return nil, nil, "", err
	}
	state = state.DeepCopy()
	state.Conditions = slices.DeleteFunc(state.Conditions, func(condition operatorv1.OperatorCondition) bool {
		return v1helpers.FindOperatorCondition(summaryTypes, condition.Type) != nil
	})
	return spec, state, resourceVersion, nil
}
