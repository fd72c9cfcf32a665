package agent

import (
	"context"
	"errors"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// evictionTimeout stays below the timeoutSeconds of the webhook for deletions.
const evictionTimeout = 8 * time.Second

// admitDeletion evicts the guard, and lets the deletion go on if that succeeds. Merely asking the rule would not do: a
// deletion does not write to the budget, so two at once could both be told yes.
func (h *webhook) admitDeletion(ctx context.Context, pod metav1.Object, isDryRun bool) *metav1.Status {
	if isDryRun || h.memberOf(pod.GetName()) == "" {
		return h.admitEviction(ctx, pod.GetName(), isDryRun, false)
	}
	ctx, cancel := context.WithTimeout(ctx, evictionTimeout)
	defer cancel()
	eviction := &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.GetNamespace(), Name: pod.GetName(),
			Annotations: map[string]string{protocol.ScopeAnnotation: string(protocol.Deletion)},
		},
		DeleteOptions: new(kube.SameUID(pod)),
	}
	// The servers are asked one after the other, because two evictions at once would refuse each other.
	clients, _ := h.servers.list()
	var err error
	for _, client := range clients {
		err = client.pods.EvictV1(ctx, eviction.DeepCopy())
		if _, hasAnswered := errors.AsType[*apierrors.StatusError](err); err == nil || hasAnswered {
			break
		}
	}
	if err == nil || kube.IsNotFound(err, pod.GetName()) {
		return nil
	}
	_, why, isExplained := strings.Cut(err.Error(), budgetRefusal+": ")
	if !isExplained {
		why = message.Clip(err.Error())
	}
	force := report.ForcedDeletion(h.guard, pod.GetName())
	return refusal(strings.TrimSuffix(why, ".")+". To delete this guard all the same, run "+force, 0)
}
