package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

// readTimeout and memberTimeout together stay well below the webhook's timeoutSeconds, after which all is allowed.
const readTimeout = 1500 * time.Millisecond

// guardState is a guard as the API server has it now.
type guardState struct {
	// pods are the guard pods, by node. One that does not exist is nil, and so is such a budget.
	pods   map[string]*corev1.Pod
	budget *policyv1.PodDisruptionBudget
	locks  lock.Locks
}

// whyRefuse returns why the pod must not be evicted now, or "". It applies the budget's own rule, to what is true at
// this moment and not to the budget's status. So it only refuses early what the budget would refuse a little later.
func (h *webhook) whyRefuse(ctx context.Context, pod string) string {
	config := h.monitor.currentConfig()
	leaving := kube.Find(config.Members, func(m protocol.Member) bool { return m.Guard == pod })
	if leaving.Node == "" {
		return ""
	}
	state, err := h.readGuard(ctx, config)
	switch {
	case err != nil && lacksRights(err): // That would last, and no drain must depend on the agent.
		return ""
	case err != nil:
		return "the member agent on " + h.monitor.node + " cannot read the other guards from any API server"
	case !state.protects(leaving.Node):
		return ""
	}
	others := kube.Filter(config.Members, func(m protocol.Member) bool { return m != leaving })
	inService := kube.Filter(others, func(m protocol.Member) bool { return state.absence(m.Node) == "" })
	return state.whyRefuse(others, h.checkMembers(ctx, inService))
}

// lacksRights reports whether every API server has refused the agent. One that has just started refuses everybody.
func lacksRights(err error) bool {
	each, isJoined := err.(interface{ Unwrap() []error }) // It is that of onAnyServer.
	return isJoined && !slices.ContainsFunc(each.Unwrap(), func(err error) bool {
		return !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err)
	})
}

func (h *webhook) readGuard(ctx context.Context, config protocol.Config) (guardState, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return onAnyServer(ctx, h.servers, func(ctx context.Context, client apiClient) (state guardState, _ error) {
		var reads errgroup.Group
		var pods kube.SyncMap[string, *corev1.Pod]
		for _, member := range config.Members {
			reads.Go(func() error {
				pod, err := kube.Get(ctx, client.pods.Get, member.Guard)
				pods.Store(member.Node, pod)
				return err
			})
		}
		reads.Go(func() (err error) {
			state.budget, err = kube.Get(ctx, client.budgets.Get, lock.BudgetName(h.guard))
			return err
		})
		err := reads.Wait()
		if state.budget != nil {
			state.locks, _ = lock.Read(state.budget) // The controller closes the budget if they cannot be read.
		}
		state.pods = pods.Clone()
		return state, err
	})
}

// protects reports whether an eviction of the node's guard is still to be decided. Admission comes before the API
// server looks the pod up, so a drain that has already been granted asks here too.
func (s guardState) protects(node string) bool {
	pod := s.pods[node]
	return pod != nil && pod.DeletionTimestamp == nil && !s.locks.Of(node).Held() &&
		s.budget != nil && s.budget.Spec.MinAvailable != nil
}

// absence says why the member has no guard that the budget could count, or is "".
func (s guardState) absence(node string) string {
	pod := s.pods[node]
	if l := s.locks.Of(node); l.Held() {
		return l.Describe()
	} else if pod == nil || pod.DeletionTimestamp != nil {
		return node + " is drained, or has no guard yet"
	}
	if _, isDisrupted := s.budget.Status.DisruptedPods[pod.Name]; isDisrupted {
		return node + " is being drained, or its guard is changing image"
	}
	selector, err := metav1.LabelSelectorAsSelector(s.budget.Spec.Selector)
	if err != nil || !selector.Matches(labels.Set(pod.Labels)) {
		return "the guard on " + node + " has not joined the budget yet"
	}
	return ""
}

// whyRefuse takes the members that would stay, and what has been found wrong with them.
func (s guardState) whyRefuse(others []protocol.Member, faults map[string][]string) string {
	var reasons []string
	for _, other := range others {
		switch absence := s.absence(other.Node); {
		case absence != "":
			reasons = append(reasons, absence)
		case len(faults[other.Node]) > 0:
			reasons = append(reasons, strings.Join(faults[other.Node], ", "))
		case !kube.IsPodReady(s.pods[other.Node]):
			reasons = append(reasons, "the guard on "+other.Node+" is not Ready")
		}
	}
	needed := s.budget.Spec.MinAvailable.IntValue()
	if len(others)-len(reasons) >= needed {
		return ""
	} else if len(reasons) > 0 {
		return strings.Join(reasons, "; ")
	}
	if l := kube.Find(s.locks, func(l lock.Lock) bool { return l.Phase != lock.Waiting }); l.Node != "" {
		return l.Describe()
	}
	return fmt.Sprintf("it needs %d healthy members and there are %d others; planeguard status says why",
		needed, len(others))
}
