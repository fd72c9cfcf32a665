package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/guard/admission"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

type hook = registrationv1.ValidatingWebhook

var (
	errWebhookDown = apierrors.NewInternalError(errors.New("failed calling webhook"))
	// errNotQueued is a refusal with no place in the queue: a request of the agent has failed, or the budget is gone.
	errNotQueued = apierrors.NewTooManyRequests("the agent cannot judge or record the eviction", 0)
)

// admit has an API server call the agent beside it, as the stored configuration says. The subject is the eviction or,
// if that is nil, the pod that is to be deleted with these options.
func (p podClient) admit(ctx context.Context, subject metav1.Object, eviction *policyv1.Eviction, options *metav1.DeleteOptions) error {
	w := p.w
	if len(w.webhooks.items) == 0 {
		return nil
	}
	webhooks := w.webhooks.items[0].Webhooks
	i := slices.IndexFunc(webhooks, func(webhook hook) bool { return matches(&webhook, subject, eviction != nil, options) })
	if i < 0 {
		return nil
	}
	if p.server == nil || !p.server.servesAPI() {
		p.server = pick(w, kube.Filter(w.machines, (*machine).servesAPI))
	}
	var err error
	switch h := (webhook{&client{w: w, user: "agent on " + p.server.name, server: p.server}, p.server.agent}); {
	case !p.server.isCalledBy(&webhooks[i]):
		if *webhooks[i].FailurePolicy == registrationv1.Fail {
			err = errWebhookDown
		}
	case eviction == nil:
		err = h.admitDeletion(ctx, subject)
	case eviction.Namespace == namespace:
		err = h.admitEviction(ctx, eviction.Name, eviction.Annotations[protocol.ScopeAnnotation] == "")
	default:
		h.asked[eviction.Name] = time.Now()
	}
	if err != nil {
		return err
	}
	return p.begin(ctx) // Others may act between admission and storage.
}

func (m *machine) isCalledBy(webhook *hook) bool {
	return m.agentAnswers() && bytes.Contains(webhook.ClientConfig.CABundle, m.certificate)
}

func matches(webhook *hook, subject metav1.Object, isEviction bool, options *metav1.DeleteOptions) bool {
	isGuard := subject.GetNamespace() == namespace && strings.HasPrefix(subject.GetName(), names.PodPrefix())
	// The model goes by a condition's name, since it has no interpreter for the expression.
	fails := func(condition registrationv1.MatchCondition) bool {
		switch condition.Name {
		case "guards":
			return !isGuard
		case "no-guards":
			return isGuard
		case "not-terminating":
			return subject.GetDeletionTimestamp() != nil
		case "not-released":
			by, isReleased := subject.GetLabels()[config.ReleaseLabel]
			namesVersion := options.Preconditions != nil && options.Preconditions.ResourceVersion != nil
			return isReleased && (by != config.ReleasedByController || namesVersion)
		case "not-garbage-collection":
			return false
		}
		panic("the model lacks the match condition " + condition.Name)
	}
	return slices.Contains(webhook.Rules[0].Resources, "pods/eviction") == isEviction &&
		!slices.ContainsFunc(webhook.MatchConditions, fails) &&
		selectorMatches(webhook.NamespaceSelector, labels.Set{corev1.LabelMetadataName: subject.GetNamespace()}) &&
		selectorMatches(webhook.ObjectSelector, subject.GetLabels())
}

func selectorMatches(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(cmp.Or(selector, &metav1.LabelSelector{}))
	must(err)
	return parsed.Matches(set)
}

// webhook makes the requests that package agent makes around admission.Decide. That code itself needs connections and
// goroutines, with which no seed could be replayed.
type webhook struct {
	*client
	agent
}

func (h webhook) memberOf(pod string) string {
	return kube.Find(h.config.Members, func(m protocol.Member) bool {
		return pod == m.Guard || pod == names.PlaceholderName(m.Node)
	}).Node
}

func (h webhook) admitDeletion(ctx context.Context, pod metav1.Object) error {
	if h.memberOf(pod.GetName()) == "" {
		return h.admitEviction(ctx, pod.GetName(), false)
	}
	err := h.podsIn(namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: pod.GetName(),
			Annotations: map[string]string{protocol.ScopeAnnotation: string(protocol.Deletion)},
		},
		DeleteOptions: new(kube.SameUID(pod)),
	})
	return kube.IgnoreNotFound(err, pod.GetName())
}

func (h webhook) admitEviction(ctx context.Context, pod string, waitsForOtherPods bool) error {
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	request := admission.Request{
		Node: h.memberOf(pod), Pod: pod, LastAsked: func(pod *corev1.Pod) time.Time { return h.asked[pod.Name] },
	}
	if request.Node == "" {
		return h.admitUnknownPod(ctx, pod)
	}
	request.Repeated, h.asked[pod] = time.Since(h.asked[pod]) < admission.AskedFor, time.Now()
	state, err := h.read(ctx, &request, waitsForOtherPods)
	if err != nil {
		return errNotQueued
	}
	decision := admission.Decide(state, request, h.w.Now())
	if decision.Record != nil {
		budget := state.Budget.DeepCopy()
		decision.Record.Write(&budget.ObjectMeta)
		if _, err := h.PolicyV1().PodDisruptionBudgets(namespace).Update(ctx, budget, metav1.UpdateOptions{}); err != nil {
			return errNotQueued
		}
	}
	if decision.Allowed() {
		return nil
	} else if state.Budget == nil {
		return errNotQueued
	}
	return apierrors.NewTooManyRequests(report.Refusal(state, request.Node, decision), 0)
}

func (h webhook) admitUnknownPod(ctx context.Context, name string) error {
	nodeName := view.NodeOfPod(names, h.configs, name)
	if nodeName == "" {
		pod, err := kube.Get(ctx, h.podsIn(namespace).Get, name)
		if err != nil {
			return errNotQueued
		} else if pod == nil || pod.DeletionTimestamp != nil || pod.Spec.NodeName == "" {
			return nil
		}
		nodeName = pod.Spec.NodeName
	}
	if node, err := kube.Get(ctx, h.CoreV1().Nodes().Get, nodeName); err != nil || node != nil && !view.IsReleased(node, names.Name) {
		return errNotQueued
	}
	return nil
}

// judgeDrain is what the agent of a member that is being drained does every second.
func (h webhook) judgeDrain(ctx context.Context, node string) {
	request := admission.Request{Node: node, Pod: names.PlaceholderName(node), DryRun: true}
	state, err := h.read(ctx, &request, false)
	if err != nil {
		return
	}
	if binding := admission.PlaceholderBinding(state, node, admission.Decide(state, request, h.w.Now())); binding != nil {
		_ = h.podsIn(namespace).Bind(ctx, binding, metav1.CreateOptions{}) // It tries again.
	}
}

// read makes in any order the requests that the agent makes at once.
func (h webhook) read(ctx context.Context, request *admission.Request, withOtherPods bool) (*view.State, error) {
	s := view.Snapshot{AgentConfigs: h.configs, AgentReports: h.reports, WebhookEnforced: true}
	answers := map[string]protocol.Report{}
	readPod := func(name string) func() error {
		return func() error {
			pod, err := kube.Get(ctx, h.podsIn(namespace).Get, name)
			if pod != nil {
				s.Pods = append(s.Pods, pod)
			}
			return err
		}
	}
	reads := []func() error{func() (err error) {
		s.Budget, err = kube.Get(ctx, h.PolicyV1().PodDisruptionBudgets(namespace).Get, budgetName)
		if err == nil && s.NeedsAccount() {
			s.Account, err = kube.Get(ctx, h.CoreV1().ServiceAccounts(namespace).Get, names.AccountName())
		}
		return err
	}}
	if request.Pod != names.PodName(request.Node) {
		reads = append(reads, readPod(request.Pod))
	}
	for _, member := range h.config.Members {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: member.Node}}
		s.Nodes = append(s.Nodes, node)
		reads = append(reads, readPod(member.Guard), func() error {
			if found, answered := h.w.checkNow(member.Node); answered {
				last := cmp.Or(protocol.Decode[protocol.Report](h.reports[member.Node]), &found)
				if !last.Etcd.MustBeReadAgain() || found.Failures[protocol.Etcd] != "" {
					found.Etcd = nil // This agent does not read etcd there and then.
				}
				answers[member.Node] = protocol.Report{Failures: found.Failures, Etcd: found.Etcd}
			}
			return nil
		})
		if member.Node == request.Node {
			reads = append(reads, func() (err error) {
				request.OtherPods, err = h.readNode(ctx, node, withOtherPods)
				return err
			})
		}
	}
	for _, i := range h.w.random.Perm(len(reads)) {
		if err := reads[i](); err != nil {
			return nil, err
		}
	}
	h.addVoters(answers)
	return view.Live(names, s, answers), nil
}

func (h webhook) addVoters(answers map[string]protocol.Report) {
	if slices.ContainsFunc(slices.Collect(maps.Values(answers)), func(r protocol.Report) bool { return r.Etcd != nil }) {
		return
	}
	for node, answer := range answers {
		if found, _ := h.w.checkNow(node); found.Failures[protocol.Etcd] == "" {
			answers[node] = protocol.Report{Failures: answer.Failures, Etcd: found.Etcd}
		}
	}
}

func (h webhook) readNode(ctx context.Context, node *corev1.Node, withPods bool) ([]*corev1.Pod, error) {
	stored, err := h.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	if *node = *stored; !withPods || !admission.WaitsForOtherPods(node) {
		return nil, nil
	}
	err = h.begin(ctx)
	return kube.Filter(h.w.pods.items, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name }), err
}
