package agent

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/guard/admission"
	"github.com/planeguard/planeguard/internal/kube"
)

// drainPeriod is the pause between two checks of whether a drained member may still go.
const drainPeriod = time.Second

// keepJudgingDrain puts a pod on this node when it has been drained and may no longer go, since a drain that finds no
// pod asks nobody. The controller does so too, but may have died with the member that is in the way.
func (h *webhook) keepJudgingDrain(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !h.monitor.CurrentConfig().Draining || h.configs.Load() == nil {
			return
		}
		if err := h.judgeDrain(ctx); kube.IgnoreStale(err) != nil {
			klog.V(1).InfoS("Cannot check whether this drained member may still go, and will keep trying", "error", err)
		}
	}, drainPeriod)
}

func (h *webhook) judgeDrain(ctx context.Context) error {
	node := h.monitor.Node
	request := admission.Request{Node: node, Pod: h.guard.PlaceholderName(node), DryRun: true}
	// A pod that is on the node already saves asking every member.
	for _, name := range []string{h.guard.PodName(node), request.Pod} {
		pod, err := h.readPod(ctx, name)
		if err != nil || pod != nil && pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil {
			return err
		}
	}
	state, decision, err := h.decide(ctx, request, false)
	if err != nil {
		return err
	}
	binding := admission.PlaceholderBinding(state, node, decision)
	if binding == nil {
		return nil
	}
	klog.InfoS("Binding the placeholder, since this drained member may no longer go", "why", decision.Verdict.Reasons)
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	_, err = onAnyServer(ctx, h.servers, func(ctx context.Context, client apiClient) (none struct{}, _ error) {
		return none, client.pods.Bind(ctx, binding.DeepCopy(), metav1.CreateOptions{})
	})
	return err
}
