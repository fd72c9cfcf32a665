package guard

import (
	"context"
	"slices"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"

	"github.com/planeguard/planeguard/internal/controller/conditions"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/report"
)

// reportTimeout bounds how long a status that cannot be written delays the next sync.
const reportTimeout = 5 * time.Second

func fieldManager(guard config.Guard) string {
	if guard.DropIn {
		return factory.ControllerFieldManager(config.LibraryGoController, "reportDegraded")
	}
	return conditions.FieldManager(guard.ControllerName())
}

// publish writes the conditions, with an event when one has something new to say.
func (d Dependencies) publish(
	ctx context.Context, recorder events.Recorder, sync report.Sync, next, last report.Report,
) error {
	if d.OnStatus != nil {
		d.OnStatus(statusOf(sync, next))
	}
	guard, prefix := sync.Guard, sync.Guard.ControllerName()
	for _, condition := range next.Conditions {
		switch {
		case condition.Reason == conditions.AsExpected || slices.Contains(last.Conditions, condition):
		case condition.Type == prefix+"Degraded", condition.Type == prefix+report.EtcdHasSpace,
			condition.Type == prefix+report.CertificatesLast:
			recorder.Warning(condition.Reason, condition.Message)
		case condition.Type == prefix+"Protected",
			// A drop-in guard has no other way to say what a rollout waits for.
			condition.Type == prefix+"Progressing" && guard.DropIn:
			recorder.Event(condition.Reason, condition.Message)
		}
	}
	published := next.Conditions
	if guard.DropIn { // Any condition but Degraded would change what the consumer's ClusterOperator says.
		degraded := published[0]
		if degraded.Status == operatorv1.ConditionFalse { // So would a message.
			degraded.Message = ""
		}
		published = []operatorv1.OperatorCondition{degraded}
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	return conditions.Apply(ctx, d.Operator, fieldManager(guard), published)
}
