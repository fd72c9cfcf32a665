package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/admission"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

const (
	// These, memberTimeout and votersTimeout together stay below the webhook's timeoutSeconds.
	readTimeout, recordTimeout = 1500 * time.Millisecond, time.Second
	// rereadAfter is how long the members may take to answer before what was read meanwhile counts as outdated.
	rereadAfter = 100 * time.Millisecond
)

// reading is the guard as the API server has it now.
type reading struct {
	view.Snapshot
	// otherPods are those on the leaving node, if they matter.
	otherPods []*corev1.Pod
}

// memberOf returns the node of the guard or placeholder with this name, or "".
func (h *webhook) memberOf(pod string) string {
	return kube.Find(h.monitor.CurrentConfig().Members, func(m protocol.Member) bool {
		return pod == m.Guard || pod == h.guard.PlaceholderName(m.Node)
	}).Node
}

// admitEviction returns nil to leave the eviction to the budget. The pod need not exist: admission comes before the API
// server looks it up, and a drain takes "not found" for a yes.
func (h *webhook) admitEviction(ctx context.Context, pod string, isDryRun, waitsForOtherPods bool) *metav1.Status {
	request := admission.Request{Node: h.memberOf(pod), Pod: pod, DryRun: isDryRun, LastAsked: h.lastAsked}
	if request.Node == "" || h.configs.Load() == nil {
		return h.admitUnknownPod(ctx, pod)
	}
	if !isDryRun {
		request.Repeated = h.noteAsked(h.guard.Namespace, pod)
	}
	state, decision, err := h.decide(ctx, request, waitsForOtherPods && !isDryRun)
	if err != nil {
		return h.cannotRead(err)
	}
	if decision.Record != nil {
		h.store(ctx, state, decision.Record)
	}
	switch {
	case decision.Allowed():
		return nil
	case decision.Awaits != "":
		return refusal(report.Refusal(state, request.Node, decision), 1)
	}
	return refusal(report.Refusal(state, request.Node, decision), 0)
}

// decide asks the rule, with the members' health as it is now. The leaving member's own does not matter while the
// others are in service. So its last report is tried first, unless its agent has to read etcd again.
func (h *webhook) decide(
	ctx context.Context, request admission.Request, withOtherPods bool,
) (*view.State, admission.Decision, error) {
	members, configs := h.monitor.CurrentConfig().Members, h.configs.Load().Data
	reports := cmp.Or(h.reports.Load(), &corev1.ConfigMap{}).Data
	last := protocol.Decode[protocol.Report](reports[request.Node])
	canWait := func(m protocol.Member) bool {
		return m.Node == request.Node && last != nil && !last.Etcd.MustBeReadAgain()
	}
	check := func(asked []protocol.Member) func() map[string]protocol.Report {
		return sync.OnceValue(func() map[string]protocol.Report { return h.checkMembers(ctx, asked) })
	}
	waiting := kube.Filter(members, canWait)
	checkFirst, checkLater := check(slices.DeleteFunc(slices.Clone(members), canWait)), check(waiting)
	go checkFirst()
	// Two members that are silent must not take twice as long.
	defer time.AfterFunc(headStart, func() { checkLater() }).Stop()

	seen, err := h.read(ctx, members, request, withOtherPods)
	readAt := time.Now()
	decideBy := func(answers map[string]protocol.Report) (*view.State, admission.Decision, error) {
		if err == nil && time.Since(readAt) > rereadAfter {
			seen, err = h.read(ctx, members, request, withOtherPods)
			readAt = time.Now()
		}
		if err != nil {
			return nil, admission.Decision{}, err
		}
		seen.AgentConfigs, seen.AgentReports, request.OtherPods = configs, reports, seen.otherPods
		state := view.Live(h.guard, seen.Snapshot, answers)
		return state, admission.Decide(state, request, time.Now()), nil
	}
	answers := checkFirst()
	h.addVoters(ctx, answers, reports)
	if len(waiting) > 0 {
		answers[request.Node] = *last
		state, decision, err := decideBy(answers)
		if err != nil || decision.Verdict.Reasons[0].Cause == rule.OthersInService {
			return state, decision, err
		}
		delete(answers, request.Node)
		maps.Copy(answers, checkLater())
	}
	return decideBy(answers)
}

// admitUnknownPod refuses for a guard whose node the agent does not know as a member. That is one which has only just
// joined, or one that has lost its label and still votes. Any other pod merely has a name like a guard's.
func (h *webhook) admitUnknownPod(ctx context.Context, name string) *metav1.Status {
	nodeName := view.NodeOfPod(h.guard, cmp.Or(h.configs.Load(), &corev1.ConfigMap{}).Data, name)
	if nodeName == "" {
		pod, err := h.readPod(ctx, name)
		if err != nil {
			return h.cannotRead(err)
		} else if pod == nil || !h.guard.Owns(pod) || pod.DeletionTimestamp != nil || pod.Spec.NodeName == "" {
			return nil
		}
		nodeName = pod.Spec.NodeName
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	node, err := onAnyServer(ctx, h.servers, func(ctx context.Context, client apiClient) (*corev1.Node, error) {
		return kube.Get(ctx, client.core.Nodes().Get, nodeName)
	})
	if err != nil {
		return h.cannotRead(err)
	} else if node == nil || view.IsReleased(node, h.guard.Name) {
		return nil
	}
	return refusal(fmt.Sprintf("the member agent on %s does not know %s as a member, though it may run a voter of "+
		"etcd. If this lasts, give that Node its role label back, or accept the risk with "+
		"kubectl annotate node %s %s=true", h.monitor.Node, nodeName, nodeName, config.ReleaseAnnotation), 0)
}

// readPod returns nil if the guard's namespace has no such pod.
func (h *webhook) readPod(ctx context.Context, name string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return onAnyServer(ctx, h.servers, func(ctx context.Context, client apiClient) (*corev1.Pod, error) {
		return kube.Get(ctx, client.pods.Get, name)
	})
}

func (h *webhook) cannotRead(err error) *metav1.Status {
	return refusal(fmt.Sprintf("the member agent on %s cannot read the guard from any API server (%s). If this lasts, "+
		"look for the cause with kubectl describe planeguard", h.monitor.Node, message.Clip(err.Error())), 0)
}

func (h *webhook) read(
	ctx context.Context, members []protocol.Member, request admission.Request, withOtherPods bool,
) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	names := kube.Map(members, func(m protocol.Member) string { return m.Guard })
	if request.Pod != h.guard.PodName(request.Node) {
		names = append(names, request.Pod)
	}
	return onAnyServer(ctx, h.servers, func(ctx context.Context, client apiClient) (r reading, _ error) {
		var reads errgroup.Group
		pods := make([]*corev1.Pod, len(names))
		for i, name := range names {
			reads.Go(func() (err error) {
				pods[i], err = kube.Get(ctx, client.pods.Get, name)
				return err
			})
		}
		reads.Go(func() (err error) {
			r.Budget, err = kube.Get(ctx, client.budgets.Get, h.guard.BudgetName())
			if err == nil && r.NeedsAccount() {
				accounts := client.core.ServiceAccounts(h.guard.Namespace)
				r.Account, err = kube.Get(ctx, accounts.Get, h.guard.AccountName())
			}
			return err
		})
		for i, member := range members {
			r.Nodes = append(r.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: member.Node}})
			if member.Node == request.Node {
				node := r.Nodes[i]
				reads.Go(func() (err error) {
					r.otherPods, err = readNode(ctx, client, node, withOtherPods)
					return err
				})
			}
		}
		err := reads.Wait()
		r.Pods = kube.Filter(pods, func(pod *corev1.Pod) bool { return pod != nil })
		r.WebhookEnforced = true
		return r, err
	})
}

// readNode fills in a Node that has only its name, and returns the pods that a drain of it may be waiting for.
func readNode(ctx context.Context, client apiClient, node *corev1.Node, withPods bool) ([]*corev1.Pod, error) {
	stored, err := kube.Get(ctx, client.core.Nodes().Get, node.Name)
	if stored == nil {
		return nil, err
	}
	*node = *stored
	if !withPods || !admission.WaitsForOtherPods(node) {
		return nil, nil
	}
	// The API server's cache has an index for this, and etcd has none.
	onNode := fields.OneTermEqualSelector("spec.nodeName", node.Name).String()
	list, err := client.core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: onNode, ResourceVersion: "0"})
	if err != nil {
		return nil, err
	}
	return kube.Map(list.Items, ptr.To), nil
}

// store fails if the budget has changed since it was read. The drain then asks again.
func (h *webhook) store(ctx context.Context, state *view.State, record turn.Record) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	budget := state.Budget.DeepCopy()
	record.Write(&budget.ObjectMeta)
	_, err := anyServersBudgets{h.servers}.Update(ctx, budget, metav1.UpdateOptions{})
	if kube.IgnoreStale(err) != nil {
		klog.ErrorS(err, "Cannot put a drain in the queue")
	}
}
