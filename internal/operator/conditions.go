package operator

import (
	"context"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/status"
	"github.com/openshift/library-go/pkg/operator/v1helpers"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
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
func newSummaryController(client v1helpers.OperatorClient, recorder events.Recorder) *controller.Loop {
	const loop = "Summary"
	sync := func(ctx context.Context, _ string) (time.Duration, error) {
		spec, details, _, err := withoutSummary{client}.GetOperatorState()
		if err != nil {
			return 0, kube.IgnoreNotFound(err, v1alpha1.PlaneGuardName)
		}
		summary := summarize(spec.ManagementState, details.Conditions)
		return 0, conditions.Apply(ctx, client, conditions.FieldManager(loop), summary)
	}
	return controller.NewLoop(controller.Options{
		Name: loop, Recorder: recorder, Triggers: controller.On(client.Informer()), Sync: sync,
		Timeout: 30 * time.Second,
	})
}

func summarize(state operatorv1.ManagementState, all []operatorv1.OperatorCondition) []operatorv1.OperatorCondition {
	var summary []operatorv1.OperatorCondition
	for _, healthy := range summaryTypes {
		union := status.UnionCondition(healthy.Type, healthy.Status, nil, all...)
		if state == operatorv1.Unmanaged {
			union = conditions.New(healthy.Type, false, "Unmanaged", "managementState is Unmanaged")
			union.Status = operatorv1.ConditionUnknown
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
