package config

import (
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/planeguard/planeguard/internal/kube"
)

// Package guard documents the first four.
const (
	NameLabel          = "planeguard.dev/guard"
	AgentLabel         = "planeguard.dev/member-agent"
	ReturnedAnnotation = "planeguard.dev/returned"
	ReleaseAnnotation  = "planeguard.dev/release"

	// ReleaseLabel on a guard pod lets it be deleted with no question to the webhook. An administrator can set it while
	// nothing of ours runs.
	ReleaseLabel = ReleaseAnnotation
	// ReleasedByController is the value that the controller gives it before it deletes a guard. It exempts only a
	// deletion that names the pod's resource version, as no drain does, so it is harmless if the controller dies.
	ReleasedByController = "by-controller"
	// AgentAnnotation on the budget says that the agent's objects may exist, and so have to be removed in the end.
	AgentAnnotation = "planeguard.dev/has-member-agent"
	// BootsAnnotation on the budget and the service account has the boot in which each member last had a guard.
	BootsAnnotation = "planeguard.dev/guarded-boots"

	// budgetLabel is what the budget selects. A guard has it only while its member is to be counted.
	budgetLabel = "planeguard.dev/budget"
)

// The annotations of a guard pod.
const (
	// Admission may rewrite any part of a pod, so drift is judged from what these three say we asked for.
	SpecAnnotation   = "planeguard.dev/spec"
	ImageAnnotation  = "planeguard.dev/image"
	ProbesAnnotation = "planeguard.dev/probes"
	// AdmittedAnnotation is a digest of the images as admission left them, which shows up an edit by hand. A guard gets
	// it only once it is certain that no drain has missed it.
	AdmittedAnnotation = "planeguard.dev/admitted-images"
	// SupersededAnnotation identifies the containers that ran before the last change of image.
	SupersededAnnotation = "planeguard.dev/superseded"
	// DrainedInAnnotation names the boot in which the member was drained, on a guard that was put back afterwards.
	DrainedInAnnotation = "planeguard.dev/drained-in"
	// AfterLockAnnotation names the lock after whose work the guard was made.
	AfterLockAnnotation = "planeguard.dev/after-lock"
)

// The names that other software expects of library-go's guard.
const (
	LibraryGoController = "GuardController"
	LibraryGoAccount    = "guard-sa"
	LibraryGoContainer  = "guard"
	libraryGoLabel      = "app"
)

const (
	// AgentHost is where the member agent listens.
	AgentHost = "127.0.0.1"
	// AgentContainer is the one container of a guard pod that probes the agent.
	AgentContainer = "member"
)

// PodPrefix begins the name of every pod of the guard.
func (g Guard) PodPrefix() string { return g.Name + "-guard-" }

// PodName returns the name of a member's guard pod.
func (g Guard) PodName(node string) string {
	name := g.PodPrefix() + node
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	suffix := "-" + kube.Digest(node)
	return strings.TrimRight(name[:validation.DNS1123SubdomainMaxLength-len(suffix)], ".-") + suffix
}

// PlaceholderName returns the name of the pod that a drain finds on the node in place of its guard.
func (g Guard) PlaceholderName(node string) string { return g.PodPrefix() + kube.Digest(node) }

// BudgetName returns the name of the PodDisruptionBudget.
func (g Guard) BudgetName() string { return g.Name + "-guard-pdb" }

// AccountName returns the name of the guard pods' service account.
func (g Guard) AccountName() string {
	if g.DropIn {
		return LibraryGoAccount
	}
	return g.Name + "-guard"
}

// AgentName is that of the agent's DaemonSet, account, role and config.
func (g Guard) AgentName() string { return g.Name + "-member-agent" }

// ReportsName is that of the ConfigMap to which the agents write.
func (g Guard) ReportsName() string { return g.Name + "-member-reports" }

// WebhookName is that of the agent's objects that have no namespace, and so has the namespace in it.
func (g Guard) WebhookName() string { return g.Name + "." + g.Namespace + ".guard.planeguard.dev" }

// ControllerName prefixes the condition types. Different guard names give different results.
func (g Guard) ControllerName() string {
	if g.DropIn {
		return LibraryGoController
	}
	var name strings.Builder
	for i, word := range strings.Split(g.Name, "-") {
		if word != "" && unicode.IsLetter(rune(word[0])) {
			word = strings.ToUpper(word[:1]) + word[1:]
		} else if i > 0 {
			name.WriteByte('_')
		}
		name.WriteString(word)
	}
	return name.String() + "Guard"
}

// OwnLabels are on the guard's pods, budget and service account.
func (g Guard) OwnLabels() labels.Set { return labels.Merge(g.Labels, labels.Set{NameLabel: g.Name}) }

// AgentLabels select the agent's objects and pods.
func (g Guard) AgentLabels() labels.Set { return labels.Set{AgentLabel: g.Name} }

// BudgetLabel returns the one label that the budget selects.
func (g Guard) BudgetLabel() (key, value string) {
	if g.DropIn {
		return libraryGoLabel, "guard"
	}
	return budgetLabel, g.Name
}

// BudgetLabels is [Guard.BudgetLabel] as a set.
func (g Guard) BudgetLabels() labels.Set {
	key, value := g.BudgetLabel()
	return labels.Set{key: value}
}

// CountedLabels are all the labels of a guard pod that the budget counts.
func (g Guard) CountedLabels() labels.Set { return labels.Merge(g.OwnLabels(), g.BudgetLabels()) }

// OwnPodSelectors match the pods for which [Guard.Owns] is true.
func (g Guard) OwnPodSelectors() []labels.Selector {
	return []labels.Selector{labels.Set{NameLabel: g.Name}.AsSelector(), g.BudgetLabels().AsSelector()}
}

// PodSelectors match the guards, the operands and the agents.
func (g Guard) PodSelectors() []labels.Selector {
	selectors := g.OwnPodSelectors()
	for _, operand := range g.Operands {
		if operand.Selector != nil {
			selectors = append(selectors, operand.Selector)
		}
	}
	if g.Agent != nil {
		selectors = append(selectors, g.AgentLabels().AsSelector())
	}
	return selectors
}

// Owns reports whether a pod, budget or service account of the namespace is this guard's.
func (g Guard) Owns(object metav1.Object) bool {
	return object.GetLabels()[NameLabel] == g.Name || g.BudgetSelects(object)
}

// BudgetSelects reports whether the pod has [Guard.BudgetLabel].
func (g Guard) BudgetSelects(pod metav1.Object) bool {
	key, value := g.BudgetLabel()
	return pod.GetLabels()[key] == value
}

// OwnsAsAgent reports whether an object of any namespace, or of none, is part of this guard's agent.
func (g Guard) OwnsAsAgent(object metav1.Object) bool {
	if object.GetLabels()[AgentLabel] != g.Name {
		return false
	}
	return object.GetNamespace() == g.Namespace || object.GetNamespace() == "" && object.GetName() == g.WebhookName()
}
