package maintenance

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/kubectl/pkg/drain"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/roll"
)

// evictionPause is kubectl's, between two attempts to evict a pod.
const evictionPause = 5 * time.Second

// newDrainer leaves the guard pods alone. The lock is the member's turn, and needs them to see it come back.
func (r *roller) newDrainer(ctx context.Context) *drain.Helper {
	drainer := r.drainer
	drainer.Ctx, drainer.Client, drainer.Out, drainer.ErrOut = ctx, r.Kube, r.stderr, r.stderr
	drainer.IgnoreAllDaemonSets, drainer.GracePeriodSeconds, drainer.EvictErrorRetryDelay = true, -1, evictionPause
	if drainer.PodSelector != "" {
		drainer.PodSelector += ","
	}
	drainer.PodSelector += "!" + config.NameLabel
	return &drainer
}

// podsToEvict returns a refusal if a pod needs one of kubectl drain's flags.
func (r *roller) podsToEvict(ctx context.Context, node string) (pods []corev1.Pod, _ error) {
	err := r.retry(ctx, r.timeout, func(ctx context.Context) error {
		list, errs := r.newDrainer(ctx).GetPodsForDeletion(node)
		if list == nil {
			return errs[0]
		} else if len(errs) > 0 {
			return turn.RefusedError{Why: fmt.Sprintf("%s cannot be drained: %v", node, utilerrors.NewAggregate(errs))}
		}
		pods = list.Pods()
		return nil
	})
	return pods, err
}

// drain records a cordon as the roll's own before it sets it.
func (r *roller) drain(ctx context.Context, m *roll.Member) error {
	r.say("%s: draining.", m.Node)
	node, err := r.getNode(ctx)
	if err == nil && !node.Spec.Unschedulable {
		m.Cordoned = true
		if err = r.save(ctx, m, m.Step, ""); err == nil {
			err = r.setCordon(ctx, m, true)
		}
	}
	if err == nil {
		err = r.evictAll(ctx, m.Node)
	}
	if err != nil {
		return fmt.Errorf("draining %s: %w", m.Node, err)
	}
	return nil
}

// evictAll starts again after an error, such as the loss of its API server.
func (r *roller) evictAll(ctx context.Context, name string) error {
	deadline := time.Now().Add(r.timeout)
	return turn.Poll(ctx, func() time.Duration { return r.timeout }, r.progress, func() error {
		node, err := r.getNode(ctx)
		if err != nil {
			return err
		}
		pods, err := r.podsToEvict(ctx, name)
		if turn.IsRefused(err) {
			return turn.Final(err)
		} else if err != nil || len(pods) == 0 {
			return err
		}
		drainer := r.newDrainer(ctx)
		drainer.Timeout = max(time.Until(deadline), time.Second)
		if !kube.IsNodeReady(node) { // No kubelet is there to end them.
			drainer.SkipWaitForDeleteTimeoutSeconds = 1
		}
		return drainer.DeleteOrEvictPods(pods)
	})
}

// uncordon lifts only the roll's own cordon.
func (r *roller) uncordon(ctx context.Context, m *roll.Member) error {
	if !m.Cordoned {
		return nil
	} else if err := r.setCordon(ctx, m, false); err != nil {
		return fmt.Errorf("uncordoning %s: %w", m.Node, err)
	}
	m.Cordoned = false
	r.say("%s: uncordoned.", m.Node)
	return r.save(ctx, m, m.Step, m.Message)
}

func (r *roller) setCordon(ctx context.Context, m *roll.Member, isCordoned bool) error {
	return r.retry(ctx, r.timeout, func(ctx context.Context) error {
		node, err := r.readNodeOf(ctx, m)
		if node == nil {
			return err
		}
		return drain.RunCordonOrUncordon(r.newDrainer(ctx), node, isCordoned)
	})
}
