package nodelifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// racePause lets the cache catch up after a lost race.
const racePause = 200 * time.Millisecond

// syncNode looks at one Node, and returns when to look again, or zero.
func (c *reconciler) syncNode(ctx context.Context, name string, decision conditional.Decision) time.Duration {
	node, err := c.nodes.Get(name)
	selected := err == nil && c.config.Selector.Matches(labels.Set(node.Labels))
	if !selected || decision != conditional.Create || kube.IsNodeReady(node) {
		if c.cases.drop(name) {
			c.reportSoon()
		}
		switch {
		case err != nil:
		case decision == conditional.Leave && needsLook(node):
			return c.config.RecheckPeriod
		// A Ready Node loses the taint even if it has left the selector meanwhile.
		case (selected || kube.IsNodeReady(node)) && c.setTaint(ctx, node, false).reason != "":
			return c.config.RecheckPeriod
		}
		return 0
	}

	e := c.cases.evidenceOf(name, spellOf(node))
	if e.deleted {
		return 0 // The cache has yet to show it.
	}
	if time.Since(e.askedAt) >= c.config.RecheckPeriod {
		e = c.inquire(ctx, node, e)
	}
	v := judge(c.config, node, e, time.Now())
	if v.reason == "" {
		e, v = c.finish(ctx, node, e)
	}
	if state := e.answer.state; state == Present || state == Stopped {
		if failure := c.setTaint(ctx, node, state == Stopped); failure.reason != "" {
			v = failure
		}
	}
	if ctx.Err() != nil {
		return 0
	}
	c.announce(ctx, node, e, v)
	next := e.askedAt.Add(c.config.RecheckPeriod)
	if !v.until.IsZero() && v.until.Before(next) {
		next = v.until
	}
	return max(time.Until(next), time.Millisecond)
}

// inquire asks the provider, and reads the Lease if that matters. A watch on every Lease would cost far more.
func (c *reconciler) inquire(ctx context.Context, node *corev1.Node, e evidence) evidence {
	if e = e.noted(c.asker.ask(ctx, node), time.Now()); e.answer.state != Gone {
		return e
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	lease, err := c.deps.api().CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, node.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		lease, err = nil, nil
	}
	return e.withLease(lease, err, time.Now())
}

// brakes are the checks that concern more than this Node.
func (c *reconciler) brakes(ctx context.Context, node *corev1.Node, e evidence) verdict {
	if v := c.budget.allows(ctx, node); v.reason != "" || overridden(node) {
		return v
	}
	if alive := c.cases.refuter(); alive != "" && alive != node.Name {
		return because(ReasonProviderUnproven, "The provider says that its machine is gone, but says the same of %s, which is alive; %s", alive, overrideHint)
	}
	if !c.witness.foundSince(ctx, e.goneSince) {
		return because(ReasonProviderUnproven, "The provider says that its machine is gone, but finds that of no Ready Node either; check where it looks, or %s", overrideHint)
	}
	return verdict{}
}

// finish deletes a Node that has passed the checklist, after going through it again with nothing from a cache.
func (c *reconciler) finish(ctx context.Context, cached *corev1.Node, e evidence) (evidence, verdict) {
	if v := c.brakes(ctx, cached, e); v.reason != "" {
		return e, v
	}
	if c.config.DryRun {
		return e, because(ReasonDryRun, "Its machine is gone, and it would be deleted if this were not a dry run")
	}
	e = c.inquire(ctx, cached, e)
	if v := judge(c.config, cached, e, time.Now()); v.reason != "" {
		return e, v
	}

	requestCtx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	node, err := c.deps.api().CoreV1().Nodes().Get(requestCtx, cached.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return e, raced()
	} else if err != nil {
		return e, failed("It cannot be read", err)
	}
	unchanged := spellOf(node) == e.spell && overridden(node) == overridden(cached) && c.config.Selector.Matches(labels.Set(node.Labels))
	if m, err := c.mandate.Read(); err != nil || m.Decision != conditional.Create || !unchanged || judge(c.config, node, e, time.Now()).reason != "" {
		return e, raced()
	}
	if v := c.budget.reserve(ctx, node); v.reason != "" {
		return e, v
	}
	// The wait for the budget may have been long, and a kubelet that came back changes only its Lease at first.
	if time.Since(e.askedAt) > c.config.Timeout {
		c.budget.refund(ctx, node)
		return e, raced()
	}
	requestCtx, cancel = context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	err = c.deps.api().CoreV1().Nodes().Delete(requestCtx, node.Name, metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion},
	})
	// After any other failure the Node may be deleted all the same.
	if status, answered := errors.AsType[*apierrors.StatusError](err); answered && status.ErrStatus.Code/100 == 4 && !apierrors.IsNotFound(err) {
		c.budget.refund(ctx, node)
	}
	if apierrors.IsNotFound(err) {
		return e, raced()
	} else if err != nil {
		return e, failed("It cannot be deleted", err)
	}
	e.deleted = true
	c.cases.countDeletion()
	c.syncContext.Recorder().Warningf(string(ReasonDeleting), "Deleted Node %s, whose machine is gone", node.Name)
	return e, because(ReasonDeleting, "It is deleted, because its machine has been gone for at least %s", c.config.ConfirmFor)
}

func raced() verdict {
	return because(ReasonConfirming, "Its machine is gone, but something changed at the last moment").lasting(time.Now().Add(racePause))
}

func failed(what string, err error) verdict {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return raced()
	}
	return because(ReasonRequestFailing, "%s: %s", what, describe(err))
}

// setTaint returns a verdict only if it fails.
func (c *reconciler) setTaint(ctx context.Context, node *corev1.Node, wanted bool) verdict {
	if tainted(node) == wanted || c.config.DryRun {
		return verdict{}
	}
	var patch struct {
		// The list is replaced whole, so it must be the one that was read.
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
		} `json:"metadata"`
		Spec struct {
			Taints []corev1.Taint `json:"taints"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	if patch.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), isShutdownTaint); wanted {
		patch.Spec.Taints = append(patch.Spec.Taints, shutdownTaint)
	}
	data, err := json.Marshal(patch)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
		_, err = c.deps.api().CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, data, metav1.PatchOptions{})
	}
	// With these the cache is behind, and its catching up brings another look.
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return verdict{}
	}
	klog.FromContext(ctx).Info("Cannot change the shutdown taint", "node", node.Name, "error", describe(err))
	return failed("Its shutdown taint cannot be changed", err)
}

// announce files the verdict, with an event if its reason is new.
func (c *reconciler) announce(ctx context.Context, node *corev1.Node, e evidence, v verdict) {
	newReason, newMessage := c.cases.file(node.Name, e, v)
	if newMessage {
		c.reportSoon()
	}
	if !newReason || v.reason == ReasonMachinePresent {
		return
	}
	kind := corev1.EventTypeNormal
	if v.reason.HoldsBack() || v.reason == ReasonDeleting {
		kind = corev1.EventTypeWarning
	}
	c.nodeEvents.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}, kind, string(v.reason), v.message)
	klog.FromContext(ctx).V(2).Info("Node cleanup", "node", node.Name, "reason", v.reason, "message", v.message)
}
