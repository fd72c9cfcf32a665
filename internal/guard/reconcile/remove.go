package reconcile

import (
	"context"
	"fmt"
	"slices"

	"github.com/openshift/library-go/pkg/operator/events"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/kube"
)

// Remove takes a guard away. why is a clause for the events.
func Remove(
	ctx context.Context, guard config.Guard, client kubernetes.Interface, recorder events.Recorder,
	seen Observation, why string,
) error {
	if mayHaveAgent(seen) {
		if err := (agents.Writer{Guard: guard, Client: client}).Remove(ctx); err != nil {
			return err
		}
	}
	for _, pod := range livePods(guard, seen) {
		err := pods.Writer{Guard: guard, Client: client, Recorder: recorder}.Delete(ctx, pod, why)
		if kube.IgnoreNotFound(err, pod.Name) != nil {
			return fmt.Errorf("%s: %w", pods.Delete, err)
		}
	}
	return gate.Writer{Guard: guard, Client: client, Recorder: recorder}.Remove(ctx, seen.Snapshot, why)
}

func livePods(guard config.Guard, seen Observation) []*corev1.Pod {
	return kube.Filter(seen.Pods, func(pod *corev1.Pod) bool { return guard.Owns(pod) && pod.DeletionTimestamp == nil })
}

// hasObjects reports whether [Remove] has anything left to do.
func hasObjects(guard config.Guard, seen Observation) bool {
	return slices.Contains([]bool{
		len(livePods(guard, seen)) > 0, mayHaveAgent(seen),
		seen.Account != nil && guard.Owns(seen.Account) && seen.Account.DeletionTimestamp == nil,
		seen.Budget != nil && seen.Budget.DeletionTimestamp == nil && !seen.HasForeignBudget(guard),
	}, true)
}

// mayHaveAgent reports whether an earlier or the present config may have left objects of the member agent.
func mayHaveAgent(seen Observation) bool {
	isAnnotated := seen.Budget != nil && metav1.HasAnnotation(seen.Budget.ObjectMeta, config.AgentAnnotation)
	return isAnnotated || seen.Agent != agents.Objects{}
}
