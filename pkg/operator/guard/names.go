package guard

import (
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/lock"
)

const (
	// NameLabel is on every object that a guard makes. Its value is the guard's name.
	NameLabel = "planeguard.dev/guard"
	// AgentLabel is on the objects and pods of the member agent, in place of NameLabel. Its value is the guard's name.
	AgentLabel = "planeguard.dev/member-agent"
	// ReturnedAnnotation on a Node that is always cordoned says that its maintenance is over, where it needed no
	// reboot. Any value that differs from the last one does. See [Config.AlwaysCordoned].
	ReturnedAnnotation = "planeguard.dev/returned"
	// ReleaseAnnotation on a Node removes its guard whatever the budget says, so that it can be drained.
	// The value is "true", or the names of the guards to remove, separated by commas.
	ReleaseAnnotation = "planeguard.dev/release"
	// MembersAnnotation on the budget and the service account is the member count that
	// [Config.RememberMembers] remembers.
	MembersAnnotation = kube.MembersAnnotation
)

const (
	// budgetLabel is what the budget selects. A new guard gets it only when its node is seen to be uncordoned
	// after the guard exists; a guard that a drain has missed must never refill the budget.
	budgetLabel = "planeguard.dev/budget"

	// agentAnnotation on the budget says that the agent's objects may exist, and so have to be removed in the end.
	agentAnnotation = "planeguard.dev/has-member-agent"
	// These two on the budget list the members whose drain the budget refuses, and the controller grants: those that
	// are down already, and those that can be spared while all the others are healthy.
	downAnnotation  = "planeguard.dev/down-members"
	spareAnnotation = "planeguard.dev/spare-members"
	// bootsAnnotation on the budget and the service account has the boot in which each member last had a guard.
	bootsAnnotation = "planeguard.dev/guarded-boots"

	// Admission may rewrite any part of a pod, so drift is judged from what these annotations say we asked for.
	specAnnotation   = "planeguard.dev/spec"
	imageAnnotation  = "planeguard.dev/image"
	probesAnnotation = "planeguard.dev/probes"
	// admittedAnnotation is a digest of the images as admission left them, which shows up an edit by hand.
	admittedAnnotation = "planeguard.dev/admitted-images"
	// supersededAnnotation identifies the containers that ran before the last change of image.
	supersededAnnotation = "planeguard.dev/superseded"
	// restartAnnotation has the time of the entry in the budget's disruptedPods that covers the last change of image.
	// That tells the entry from an eviction's.
	restartAnnotation = "planeguard.dev/restart"
)

// PodName returns the name of a member's guard pod.
func (c Config) PodName(node string) string {
	name := c.Name + "-guard-" + node
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	suffix := "-" + kube.Digest(node)
	return strings.TrimRight(name[:validation.DNS1123SubdomainMaxLength-len(suffix)], ".-") + suffix
}

// BudgetName returns the name of the PodDisruptionBudget.
func (c Config) BudgetName() string { return lock.BudgetName(c.Name) }

func (c Config) agentName() string { return c.Name + "-member-agent" }

func (c Config) reportsName() string { return c.Name + "-member-reports" }

// webhookName has the namespace in it, since a ValidatingWebhookConfiguration has none of its own.
func (c Config) webhookName() string { return c.Name + "." + c.Namespace + ".guard.planeguard.dev" }

func (c Config) agentLabels() labels.Set { return labels.Set{AgentLabel: c.Name} }

func (c Config) ownsAsAgent(object metav1.Object) bool {
	isWebhook := object.GetNamespace() == "" && object.GetName() == c.webhookName()
	return (isWebhook || object.GetNamespace() == c.Namespace) && object.GetLabels()[AgentLabel] == c.Name
}

func (c Config) accountName() string {
	if c.DropIn {
		return libraryGoAccount
	}
	return c.Name + "-guard"
}

// controllerName prefixes the condition types. Different guard names give different results.
func (c Config) controllerName() string {
	if c.DropIn {
		return libraryGoController
	}
	var name strings.Builder
	for i, word := range strings.Split(c.Name, "-") {
		if word != "" && unicode.IsLetter(rune(word[0])) {
			word = strings.ToUpper(word[:1]) + word[1:]
		} else if i > 0 {
			name.WriteByte('_')
		}
		name.WriteString(word)
	}
	return name.String() + "Guard"
}

func (c Config) ownLabels() labels.Set {
	return labels.Merge(c.Labels, labels.Set{NameLabel: c.Name})
}

func (c Config) budgetSelector() (key, value string) {
	if c.DropIn {
		return libraryGoLabel, "guard"
	}
	return budgetLabel, c.Name
}

func (c Config) budgetLabels() labels.Set {
	key, value := c.budgetSelector()
	return labels.Set{key: value}
}

// budgetedPodLabels are all the labels of a guard pod that has joined its budget.
func (c Config) budgetedPodLabels() labels.Set {
	return labels.Merge(c.ownLabels(), c.budgetLabels())
}

func (c Config) ownPodSelectors() []labels.Selector {
	return []labels.Selector{labels.Set{NameLabel: c.Name}.AsSelector(), c.budgetLabels().AsSelector()}
}

func (c Config) owns(object metav1.Object) bool {
	return object.GetLabels()[NameLabel] == c.Name || c.budgetSelects(object)
}

func (c Config) budgetSelects(pod metav1.Object) bool {
	key, value := c.budgetSelector()
	return pod.GetLabels()[key] == value
}
