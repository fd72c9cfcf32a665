package nodelifecycle

import (
	"cmp"
	"maps"
	"slices"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// Annotation on a Node lets an administrator prevent or force its deletion. Letter case does not matter, and any
// value but [Override] keeps the Node.
const (
	Annotation = "planeguard.dev/node-cleanup"
	// Keep opts the Node out of deletion.
	Keep = "Keep"
	// Override lifts the budget and the checks on the provider. The Node must still pass every check of its own.
	Override = "Override"
)

const maxConcurrency = 1000

// Config contains the rules. The zero value of each field gives its default.
type Config struct {
	// Selector picks the Nodes to look after. The default is all.
	Selector labels.Selector
	// ControlPlane allows deleting Nodes with a control-plane or the etcd role, one in each BudgetPeriod.
	ControlPlane bool
	// DryRun reports what would be done, and changes no Node.
	DryRun bool

	// ConfirmFor is how long a machine must be gone, with no other answer and no restart of the controller
	// in between. The default is 1 minute.
	ConfirmFor time.Duration
	// MinimumNodeAge protects a new Node that the provider does not know yet. The default is 5 minutes.
	MinimumNodeAge time.Duration

	// MaxDeletions is the budget for any BudgetPeriod: a number, or a percentage of the selected Nodes, rounded up.
	// The default is 20%.
	MaxDeletions intstr.IntOrString
	// BudgetPeriod is 10 minutes by default.
	BudgetPeriod time.Duration
	// BudgetNamespace is where ConfigMap planeguard-node-cleanup records deletions. The default is kube-system.
	BudgetNamespace string

	// RecheckPeriod is how often the provider is asked about a Node that stays not Ready. The default is 10 seconds.
	RecheckPeriod time.Duration
	// Timeout limits each call to the provider or the API server. The default is 10 seconds.
	Timeout time.Duration
	// Concurrency is how many Nodes are synced at once, whatever Run is given. The default is 32.
	Concurrency int
	// DegradedAfter is how long calls may fail before that counts as Degraded. The default is 2 minutes.
	DegradedAfter time.Duration
}

// WithDefaults returns the Config as the controller uses it.
func (c Config) WithDefaults() Config {
	if c.Selector == nil {
		c.Selector = labels.Everything()
	}
	c.ConfirmFor = cmp.Or(c.ConfirmFor, time.Minute)
	c.MinimumNodeAge = cmp.Or(c.MinimumNodeAge, 5*time.Minute)
	c.MaxDeletions = cmp.Or(c.MaxDeletions, intstr.FromString("20%"))
	c.BudgetPeriod = cmp.Or(c.BudgetPeriod, 10*time.Minute)
	c.BudgetNamespace = cmp.Or(c.BudgetNamespace, metav1.NamespaceSystem)
	c.RecheckPeriod = cmp.Or(c.RecheckPeriod, 10*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.Concurrency = cmp.Or(c.Concurrency, 32)
	c.DegradedAfter = cmp.Or(c.DegradedAfter, 2*time.Minute)
	return c
}

// Validate names every bad field below path, which may be nil.
func (c Config) Validate(path *field.Path) field.ErrorList {
	c = c.WithDefaults()
	var errs field.ErrorList
	invalid := func(name string, value any, problem string) {
		errs = append(errs, field.Invalid(path.Child(name), value, problem))
	}
	durations := map[string]time.Duration{
		"confirmFor": c.ConfirmFor, "minimumNodeAge": c.MinimumNodeAge, "budgetPeriod": c.BudgetPeriod,
		"recheckPeriod": c.RecheckPeriod, "timeout": c.Timeout, "degradedAfter": c.DegradedAfter,
	}
	for _, name := range slices.Sorted(maps.Keys(durations)) {
		// A bare 30 is nanoseconds, and would switch a safeguard off.
		if durations[name] < 10*time.Millisecond {
			invalid(name, durations[name].String(), "must be at least 10ms")
		}
	}
	of100, err := intstr.GetScaledValueFromIntOrPercent(&c.MaxDeletions, 100, true)
	if err != nil || of100 < 1 || c.MaxDeletions.Type == intstr.String && of100 > 100 {
		invalid("maxDeletions", c.MaxDeletions.String(), "must be a number from 1, or a percentage from 1% to 100%")
	}
	if c.Concurrency < 1 || c.Concurrency > maxConcurrency {
		invalid("concurrency", c.Concurrency, validation.InclusiveRangeError(1, maxConcurrency))
	}
	return append(errs, kube.RequireDNSLabel(path.Child("budgetNamespace"), c.BudgetNamespace)...)
}

// API is the part of a clientset that the controller uses: Nodes, ConfigMaps, Events and Leases.
type API interface {
	CoreV1() coreclient.CoreV1Interface
	CoordinationV1() coordinationclient.CoordinationV1Interface
}

// Dependencies are what the controller needs. The caller starts the informer, after [New].
type Dependencies struct {
	// Client needs [ClusterRules], and [Config.NamespaceRules].
	Client kubernetes.Interface
	// API, if set, is used in place of Client. It is for a caller that has no whole clientset.
	API API
	// Provider is asked about machines.
	Provider Provider
	// Nodes must contain every selected Node, Ready ones too. [Trim] makes it small.
	Nodes coreinformers.NodeInformer

	// Operator, if set, supplies the management state and receives the conditions.
	Operator v1helpers.OperatorClient
	// Recorder, if set, is told of each deletion. Every Node gets its own events through Client in any case.
	Recorder events.Recorder
	// Conditional says whether to act. Its delete func removes the shutdown taints and the budget's ConfigMap.
	Conditional conditional.Pair
	// OnStatus, if set, is called when the status changes, and at least once a minute. It must not block.
	OnStatus func(Status)
	// OnSummary is the earlier name of OnStatus, and is called in the same way.
	OnSummary func(Summary)
}

// WithInformers returns the Dependencies with the informer taken from a shared factory.
func (d Dependencies) WithInformers(clusterWide informers.SharedInformerFactory) Dependencies {
	d.Nodes = clusterWide.Core().V1().Nodes()
	return d
}

func (d Dependencies) validate() field.ErrorList {
	present := map[string]bool{"client": d.API != nil, "provider": d.Provider != nil, "nodes": d.Nodes != nil}
	return kube.RequireFields(field.NewPath("dependencies"), present)
}

// ClusterRules returns the cluster-wide rights that the controller needs, besides those of its provider,
// operator client, recorder and conditionals.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "nodes", "get", "list", "watch", "patch", "delete")}
}

// NamespaceRules returns the rights that the controller needs, by namespace.
func (c Config) NamespaceRules() map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{
		corev1.NamespaceNodeLease: {kube.Rule("coordination.k8s.io", "leases", "get")},
		metav1.NamespaceDefault:   {kube.Rule("", "events", "create", "patch")}, // The events of Nodes go there.
	}
	namespace := c.WithDefaults().BudgetNamespace
	rules[namespace] = append(rules[namespace],
		kube.Rule("", "configmaps", "create"), kube.NamedRule("", "configmaps", budgetName, "get", "update", "delete"))
	return rules
}

// RelatedObjects returns what a ClusterOperator should list for the controller, so that must-gather collects it.
func (c Config) RelatedObjects() []configv1.ObjectReference {
	c = c.WithDefaults()
	budget := configv1.ObjectReference{Resource: "configmaps", Namespace: c.BudgetNamespace, Name: budgetName}
	return []configv1.ObjectReference{{Resource: "nodes"}, budget}
}
