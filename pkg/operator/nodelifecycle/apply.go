package nodelifecycle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
)

// apply makes the plan's write, and returns the plan with the finding and the memory of what really happened.
func (c *reconciler) apply(ctx context.Context, s snapshot, p plan) plan {
	switch p.action {
	case addTaint, removeTaint:
		if err := c.setTaint(ctx, s.node, p.action == addTaint); err != nil {
			p.finding = requestFailed("Its shutdown taint cannot be changed", err)
			klog.FromContext(ctx).Info(p.finding.Message, "node", s.node.Name)
		}
	case deleteNode:
		p.finding = c.deleteNode(ctx, s.live.node, s.reading.at)
		p.memory.deleted = Reason(p.finding.Reason) == ReasonDeleting
	}
	return p
}

func (c *reconciler) deleteNode(ctx context.Context, node *corev1.Node, answeredAt time.Time) finding {
	if refusal := c.budget.reserve(ctx, node); refusal.Reason != "" {
		return refusal
	}
	// The wait for the budget may have been long, and a kubelet that came back changes only its Lease at first.
	if time.Since(answeredAt) > c.config.Timeout {
		c.budget.refund(ctx, node)
		return conflicted()
	}
	options := kube.SameUID(node)
	options.Preconditions.ResourceVersion = &node.ResourceVersion
	requestCtx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	err := c.deps.API.CoreV1().Nodes().Delete(requestCtx, node.Name, options)
	if err == nil {
		c.deletions.Add(1)
		c.Recorder().Warningf(string(ReasonDeleting), "Deleted Node %s, whose machine is gone", node.Name)
		return deleted(c.config)
	}
	// Only a refusal is refunded. After any other failure, the Node may be deleted all the same.
	if code := statusCode(err); code/100 == 4 && code != http.StatusNotFound {
		c.budget.refund(ctx, node)
	}
	if kube.IsStale(err) || kube.IsNotFound(err, node.Name) {
		return conflicted()
	}
	return requestFailed("It cannot be deleted", err)
}

func deleted(config Config) finding {
	return keep(ReasonDeleting, "It is deleted, because its machine has been gone for at least %s", config.ConfirmFor)
}

func (c *reconciler) setTaint(ctx context.Context, node *corev1.Node, wanted bool) error {
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), isShutdownTaint)
	if wanted {
		taints = append(taints, shutdownTaint)
	}
	list := kube.JSON(taints)
	// The list is replaced whole, so it must be the one that was read.
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"taints":%s}}`, node.ResourceVersion, list)
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	_, err := c.deps.API.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if kube.IsStale(err) || kube.IsNotFound(err, node.Name) {
		return nil // The cache is behind, and the Node is synced again when it catches up.
	}
	return err
}

// requestFailed gives the kind of an API server's error without its words, which may be a tenant's.
func requestFailed(what string, err error) finding {
	cause := "no usable answer"
	if code := statusCode(err); code != 0 {
		cause = message.HTTPStatus(code)
	}
	return keep(ReasonRequestFailing, "%s: %s; check node cleanup's rights and its way to the API server", what, cause)
}

// statusCode returns zero if no server answered.
func statusCode(err error) int32 {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status.Status().Code
	}
	return 0
}
