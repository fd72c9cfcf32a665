package reconcile

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/guardtest"
	"github.com/planeguard/planeguard/internal/guard/pods"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/kube/probe"
)

var (
	errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))

	passing = probe.Result{StatusCode: 200}
	silent  = probe.Result{Failure: "does not answer", TimedOut: true}
)

// scene is a controller on a healthy cluster, for a test to disturb. It stores the budget and the agents' orders, and
// only plans what is to be done to pods.
type scene struct {
	*guardtest.Cluster
	management controller.Management
	// err, if set, is how every write fails.
	err    error
	memory memory
	report report.Report
}

// step is the plan of one sync, and its report.
type step struct {
	plan
	report.Report
}

func newScene(guard config.Guard) *scene {
	return &scene{Cluster: guardtest.New(guard, 3), management: controller.Management{State: operatorv1.Managed}}
}

func withActiveProbe() config.Guard {
	guard := guardtest.Server()
	guard.ActiveProbe = true
	return guard
}

func urlOn(member int) string { return fmt.Sprintf("https://192.0.2.%d:8443/healthz", member) }

func (s *scene) observe() Observation {
	seen := Observation{Snapshot: s.Seen(), Management: s.management}
	if s.Guard.Agent != nil {
		seen.Agent.Config, seen.Agent.Reports = &corev1.ConfigMap{Data: s.AgentConfigs}, &corev1.ConfigMap{Data: seen.AgentReports}
	}
	if s.WebhookEnforced {
		seen.Agent.Webhook = &agents.Webhook{Webhooks: []admissionv1.ValidatingWebhook{{FailurePolicy: new(admissionv1.Fail)}}}
	}
	return seen
}

// after lets time pass, and syncs once.
func (s *scene) after(d time.Duration) step {
	s.Now = s.Now.Add(d)
	r := &Reconciler{Options: Options{Guard: s.Guard, ID: "test"}}
	p := r.decide(s.observe(), s.memory, s.Now)
	s.memory = p.memory
	if s.err == nil && p.inactive == "" {
		s.Store(p.gate)
		s.OrderAgents(p.state, p.memory.check)
		if p.gate.Holds.NeedWriting(s.Budget, s.Now) {
			s.Hold(kube.Map(p.gate.Holds.Pods, func(pod string) string { return strings.TrimPrefix(pod, s.Guard.PodPrefix()) })...)
		}
	}
	for _, a := range p.actions {
		if a.Kind == pods.DryRun {
			s.memory.pods = s.memory.pods.After(a, nil)
		}
	}
	s.report = report.New(r.describe(outcome{plan: p, budget: s.Budget, err: s.err}), s.report, s.Now)
	return step{p, s.report}
}

// actionsWithin returns each different thing that is planned for a pod as the time passes. The agents that run answer
// every check, and kube-controller-manager keeps up.
func (s *scene) actionsWithin(d time.Duration) (all []string) {
	for range d / time.Second {
		for _, action := range s.after(time.Second).planned() {
			if !slices.Contains(all, action) {
				all = append(all, action)
			}
		}
		s.Recount()
		for _, report := range s.Reports {
			report.Check = s.memory.check
		}
	}
	return all
}

// restart makes a new controller take over, which finds the conditions with other words, as after an upgrade.
func (s *scene) restart() {
	s.management.Reported = slices.Clone(s.report.Conditions)
	for i := range s.management.Reported {
		s.management.Reported[i].Message = "As the last release put it"
	}
	s.memory, s.report = memory{}, report.Report{}
}

func on(node string, kind pods.Kind) string { return string(kind) + " on " + node }

func (p step) planned() []string {
	return kube.Map(p.actions, func(a pods.Action) string {
		if a.Member == nil {
			return on(a.Pod.Spec.NodeName, a.Kind)
		}
		return on(a.Member.Name, a.Kind)
	})
}

func (p step) condition(name string) *operatorv1.OperatorCondition {
	return v1helpers.FindOperatorCondition(p.Conditions, p.state.Guard.ControllerName()+name)
}

func (p step) degraded() string {
	if condition := p.condition("Degraded"); condition.Status == operatorv1.ConditionTrue {
		return condition.Message
	}
	return ""
}
