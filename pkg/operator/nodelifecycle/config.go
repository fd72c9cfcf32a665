package nodelifecycle

import (
	"cmp"
	"time"

	"github.com/openshift/library-go/pkg/operator/events"
	"github.com/openshift/library-go/pkg/operator/v1helpers"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/operator/conditional"
)

// Annotation on a Node is an administrator's word about it. Letter case does not matter, and any value but
// [Override] keeps the Node.
const (
	Annotation = "planeguard.dev/node-cleanup"
	// Keep opts the Node out of deletion.
	Keep = "Keep"
	// Override lifts the budget and the checks on the provider. The Node must still pass every check of its own.
	Override = "Override"
)

const maxConcurrency = 1000

// Config holds the rules. The zero value of each field gives its default.
type Config struct {
	// Selector picks the Nodes to look after. The default is all.
	Selector labels.Selector
	// ControlPlane allows deleting control-plane Nodes, one in each BudgetPeriod.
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
	// BudgetNamespace holds the ConfigMap planeguard-node-cleanup, the record of deletions. The default is kube-system.
	BudgetNamespace string

	// RecheckPeriod is how often the provider is asked about a Node that stays not Ready. The default is 10 seconds.
	RecheckPeriod time.Duration
	// Timeout limits each call to the provider or the API server. The default is 10 seconds.
	Timeout time.Duration
	// Concurrency is how many Nodes are looked at together, whatever number of workers Run is given. The default is 32.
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
	for _, d := range []struct {
		name  string
		value time.Duration
	}{
		{"confirmFor", c.ConfirmFor}, {"minimumNodeAge", c.MinimumNodeAge}, {"budgetPeriod", c.BudgetPeriod},
		{"recheckPeriod", c.RecheckPeriod}, {"timeout", c.Timeout}, {"degradedAfter", c.DegradedAfter},
	} {
		// A bare 30 is nanoseconds, and would switch a safeguard off.
		if d.value < 10*time.Millisecond {
			errs = append(errs, field.Invalid(path.Child(d.name), d.value.String(), "must be at least 10ms"))
		}
	}
	if of100, err := intstr.GetScaledValueFromIntOrPercent(&c.MaxDeletions, 100, true); err != nil || of100 < 1 || c.MaxDeletions.Type == intstr.String && of100 > 100 {
		errs = append(errs, field.Invalid(path.Child("maxDeletions"), c.MaxDeletions.String(), "must be a number from 1, or a percentage from 1% to 100%"))
	}
	if c.Concurrency < 1 || c.Concurrency > maxConcurrency {
		errs = append(errs, field.Invalid(path.Child("concurrency"), c.Concurrency, validation.InclusiveRangeError(1, maxConcurrency)))
	}
	for _, problem := range validation.IsDNS1123Label(c.BudgetNamespace) {
		errs = append(errs, field.Invalid(path.Child("budgetNamespace"), c.BudgetNamespace, problem))
	}
	return errs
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
	// Nodes must hold every selected Node, Ready ones too. [Trim] makes it small.
	Nodes coreinformers.NodeInformer

	// Operator, if set, supplies the management state and receives the conditions.
	Operator v1helpers.OperatorClient
	// Recorder, if set, is told of each deletion. Every Node gets its own events through Client in any case.
	Recorder events.Recorder
	// Conditional says whether to act. Its delete func lifts the shutdown taints and removes the record of deletions.
	Conditional conditional.Pair
	// OnSummary, if set, is called when the summary changes, and at least once a minute. It must not block.
	OnSummary func(Summary)
}

// api is how the controller reaches the API server. Nothing else may read Client, which can be nil.
func (d Dependencies) api() API {
	if d.API != nil {
		return d.API
	}
	return d.Client
}

func (d Dependencies) validate() field.ErrorList {
	return kube.RequireFields(field.NewPath("dependencies"), map[string]bool{"client": d.api() != nil, "provider": d.Provider != nil, "nodes": d.Nodes != nil})
}
