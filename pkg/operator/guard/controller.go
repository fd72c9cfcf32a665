package guard

import (
	"context"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/controller/factory"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/reconcile"
	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/view"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// Dependencies are what the controller needs from its operator. The caller starts the informers, after [New].
type Dependencies struct {
	// Client needs [ClusterRules] and [NamespaceRules].
	Client kubernetes.Interface
	// Operator supplies the management state, which a drop-in guard ignores, and receives the
	// conditions.
	Operator v1helpers.OperatorClient
	// Recorder receives the events.
	Recorder events.Recorder

	// Nodes must together contain every member: one shared informer, or one for each of [Config.MemberSelectors],
	// which makes the cost independent of the number of workers.
	Nodes []coreinformers.NodeInformer
	// Pods must together contain the guards and operands: one informer for the namespace, or one for each of
	// [Config.PodSelectors].
	Pods []coreinformers.PodInformer
	// Budgets must contain every budget of the namespace.
	Budgets policyinformers.PodDisruptionBudgetInformer
	// ServiceAccounts must contain those of the namespace.
	ServiceAccounts coreinformers.ServiceAccountInformer
	// AgentObjects is needed only with an [Agent]. It must see the objects that have [AgentLabel]: those of the
	// namespace, and the ValidatingWebhookConfigurations, ClusterRoles and ClusterRoleBindings.
	AgentObjects informers.SharedInformerFactory

	// Conditional says whether the guard should exist. The zero value says that it should.
	Conditional conditional.Pair
	// OnStatus, if set, is called at the end of each sync. It must not block.
	OnStatus func(Status)
	// OnLock, if set, delays the grant of a member's maintenance lock for up to 30 s, while it returns what to wait
	// for. [Status.Locks] tells of the lock before that. It must not block.
	OnLock func(node string) (waitingFor string)
	// OtherGuards is for an operator with several guards on the same nodes. Put those in any fixed order, and have it
	// return the latest Status of each that comes before this one, and of each that comes after. Two drains can then
	// not each win a guard that the other needs. It must not block.
	OtherGuards func() (earlier, later []Status)
}

// WithInformers returns the Dependencies with every informer taken from two shared factories.
func (d Dependencies) WithInformers(clusterWide, inNamespace informers.SharedInformerFactory) Dependencies {
	d.Nodes = []coreinformers.NodeInformer{clusterWide.Core().V1().Nodes()}
	d.Pods = []coreinformers.PodInformer{inNamespace.Core().V1().Pods()}
	d.Budgets = inNamespace.Policy().V1().PodDisruptionBudgets()
	d.ServiceAccounts = inNamespace.Core().V1().ServiceAccounts()
	d.AgentObjects = inNamespace
	return d
}

func (d Dependencies) validate(config Config, path *field.Path) field.ErrorList {
	return kube.RequireFields(path, map[string]bool{
		"client": d.Client != nil, "operator": d.Operator != nil, "recorder": d.Recorder != nil,
		"budgets": d.Budgets != nil, "serviceAccounts": d.ServiceAccounts != nil,
		"nodes":        len(d.Nodes) > 0 && !slices.Contains(d.Nodes, nil),
		"pods":         len(d.Pods) > 0 && !slices.Contains(d.Pods, nil),
		"agentObjects": d.AgentObjects != nil || config.Agent == nil,
	})
}

// New returns the controller of one guard, or an error that names every bad field.
// It picks its own number of workers. Its name is the prefix of its condition types.
func New(config Config, deps Dependencies) (factory.Controller, error) {
	errs := append(config.Validate(nil), deps.validate(config, field.NewPath("dependencies"))...)
	if len(errs) > 0 {
		return nil, fmt.Errorf("guard %q: %w", config.Name, errs.ToAggregate())
	}
	management := controller.NewManagementReader(deps.Operator, controller.Conditionals(deps.Conditional))
	// library-go's guard ignores managementState, so no edit of that may take away a guard that it would have kept.
	management.IgnoresState = config.DropIn
	var loop *controller.Loop
	options := reconcile.Options{
		Guard: config.settings(), Client: deps.Client, Recorder: deps.Recorder, OnLock: deps.OnLock,
		Publish: func(ctx context.Context, sync report.Sync, next, last report.Report) error {
			return deps.publish(ctx, loop.Recorder(), sync, next, last)
		},
	}
	if deps.OtherGuards != nil {
		options.OtherGuards = func() view.OtherGuards {
			earlier, later := deps.OtherGuards()
			return view.OtherGuards{
				BlockedEarlier: nodesWhere(earlier, refusesDrain), AwayLater: nodesWhere(later, isAway),
			}
		}
	}
	loop = reconcile.NewController(options, reconcile.Informers{
		Nodes: deps.Nodes, Pods: deps.Pods, Budgets: deps.Budgets, ServiceAccounts: deps.ServiceAccounts,
		AgentObjects: deps.AgentObjects,
	}, management)
	return loop, nil
}

func nodesWhere(guards []Status, matches func(MemberStatus) bool) (nodes []string) {
	for _, status := range guards {
		for _, m := range kube.Filter(status.Members, matches) {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// refusesDrain reports whether the member still has a guard, which may not go.
func refusesDrain(m MemberStatus) bool {
	return m.Guarded && !m.MayDisrupt && m.State != string(rule.Out)
}

func isAway(m MemberStatus) bool {
	return m.State == string(rule.Out) || m.State == string(rule.Returning)
}

// ClusterRules returns the cluster-wide rights that a guard needs, besides those of its operator client,
// recorder and conditionals.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "nodes", "get", "list", "watch")}
}

// NamespaceRules returns the rights that a guard needs in its namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		kube.Rule("", "pods", "get", "list", "watch", "create", "patch", "delete"),
		kube.Rule("", "serviceaccounts", "get", "list", "watch", "create", "update", "delete"),
		kube.Rule("policy", "poddisruptionbudgets", "get", "list", "watch", "create", "update", "delete"),
		kube.Rule("policy", "poddisruptionbudgets/status", "update"),
	}
}

// RelatedObjects returns what a ClusterOperator should list for the guard, so that must-gather collects it.
func (c Config) RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{
		{Resource: "namespaces", Name: c.Namespace},
		{Group: "policy", Resource: "poddisruptionbudgets", Namespace: c.Namespace, Name: c.BudgetName()},
	}
}
