package guard

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

const (
	maxNameLength = 40
	maxOperands   = 16
	maxTextLength = 1024
)

// Validate returns every fault of the Config, with field names below path, which may be nil.
func (c Config) Validate(path *field.Path) field.ErrorList {
	c = c.withDefaults()
	errs := slices.Concat(
		c.validateIdentity(path),
		c.validateMembership(path),
		validateWord(path.Child("image"), c.Image),
		metav1validation.ValidateLabels(c.Labels, path.Child("labels")),
		kube.ValidateResources(path.Child("resources"), c.Resources.Requests, c.Resources.Limits),
		kube.RequireOneOf(path.Child("unhealthyPodEvictionPolicy"), c.UnhealthyPodEvictionPolicy,
			policyv1.IfHealthyBudget, policyv1.AlwaysAllow),
		c.validateOperands(path.Child("operands")),
		c.validateAgent(path),
	)
	selected, _ := c.settings().BudgetLabel()
	for _, key := range []string{NameLabel, AgentLabel, selected} {
		if _, set := c.Labels[key]; set {
			errs = append(errs, field.Forbidden(path.Child("labels").Key(key), "the controller sets this label"))
		}
	}
	for i, secret := range c.ImagePullSecrets {
		problems := validation.IsDNS1123Subdomain(secret)
		errs = append(errs, kube.Invalid(path.Child("imagePullSecrets").Index(i), secret, problems)...)
	}
	if len(c.Command) > 0 && strings.TrimSpace(c.Command[0]) == "" {
		errs = append(errs, field.Required(path.Child("command").Index(0), "must name a program"))
	}
	if c.HostNetwork && c.UserNamespace {
		errs = append(errs, field.Forbidden(path.Child("userNamespace"), "cannot be set together with hostNetwork"))
	}
	if c.OwnedByBudget && (c.OwnedByNode || c.DropIn) {
		errs = append(errs, field.Forbidden(path.Child("ownedByBudget"), "cannot be set with ownedByNode or dropIn"))
	}
	errs = append(errs, kube.RequireNonNegative(path.Child("minReady"), c.MinReady)...)
	return append(errs, kube.RequireNonNegative(path.Child("degradedAfter"), c.DegradedAfter)...)
}

func (c Config) validateIdentity(path *field.Path) field.ErrorList {
	errs := kube.RequireDNSLabel(path.Child("name"), c.Name)
	errs = append(errs, kube.RequireDNSLabel(path.Child("namespace"), c.Namespace)...)
	if len(c.Name) > maxNameLength {
		errs = append(errs, field.TooLong(path.Child("name"), c.Name, maxNameLength))
	}
	return errs
}

func (c Config) validateMembership(path *field.Path) field.ErrorList {
	errs := apivalidation.ValidateNonnegativeField(int64(c.ExpectedMembers), path.Child("expectedMembers"))
	for i, selector := range c.NodeSelectors {
		if !namesALabel(selector) {
			errs = append(errs, field.Required(path.Child("nodeSelectors").Index(i),
				"must name a label; an empty selector would make every node a member"))
		}
	}
	return errs
}

func (c Config) validateOperands(path *field.Path) field.ErrorList {
	switch {
	case c.DropIn && (len(c.Operands) != 1 || c.Operands[0].Name != config.LibraryGoContainer):
		const problem = "a drop-in guard has one operand, named " + config.LibraryGoContainer
		return field.ErrorList{field.Forbidden(path, problem)}
	case len(c.Operands) == 0:
		return field.ErrorList{field.Required(path, "a guard needs at least one operand")}
	case len(c.Operands) > maxOperands:
		return field.ErrorList{field.TooMany(path, len(c.Operands), maxOperands)}
	}
	var errs field.ErrorList
	names := sets.New[string]()
	for i, operand := range c.Operands {
		path := path.Index(i)
		errs = append(errs, kube.RequireDNSLabel(path.Child("name"), operand.Name)...)
		if names.Has(operand.Name) {
			errs = append(errs, field.Duplicate(path.Child("name"), operand.Name))
		}
		names.Insert(operand.Name)
		readsPods := operand.Optional || operand.Probe.FromOperand || operand.Probe.Host == PodIP
		if (readsPods || operand.Selector != nil) && !namesALabel(operand.Selector) {
			errs = append(errs, field.Required(path.Child("selector"), "must name a label of the operand's pods"))
		}
		errs = append(errs, operand.Probe.validate(path.Child("probe"))...)
	}
	if !slices.ContainsFunc(c.Operands, func(operand Operand) bool { return !operand.Optional }) {
		errs = append(errs, field.Required(path, "at least one operand must not be optional"))
	}
	return errs
}

func (p Probe) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		kube.RequireOneOf(path.Child("scheme"), p.Scheme, corev1.URISchemeHTTPS, corev1.URISchemeHTTP),
		kube.RequireOneOf(path.Child("host"), p.Host, PodIP, NodeIP, Loopback),
		kube.Invalid(path.Child("port"), p.Port, validation.IsValidPortNum(int(p.Port))),
		validateWord(path.Child("path"), p.Path),
		apivalidation.ValidateNonnegativeField(int64(p.PeriodSeconds), path.Child("periodSeconds")),
		apivalidation.ValidateNonnegativeField(int64(p.TimeoutSeconds), path.Child("timeoutSeconds")),
		apivalidation.ValidateNonnegativeField(int64(p.FailureThreshold), path.Child("failureThreshold")),
		apivalidation.ValidateNonnegativeField(int64(p.SuccessThreshold), path.Child("successThreshold")),
	)
	_, err := url.ParseRequestURI(config.Rooted(p.Path))
	if err != nil || strings.HasPrefix(p.Path, "//") || strings.Contains(p.Path, "://") {
		errs = append(errs, field.Invalid(path.Child("path"), p.Path, "must be the path of a URL, such as /readyz"))
	}
	return errs
}

func namesALabel(selector labels.Selector) bool {
	if selector == nil {
		return false
	}
	requirements, _ := selector.Requirements()
	return len(requirements) > 0
}

func validateWord(path *field.Path, value string) field.ErrorList {
	switch {
	case value == "":
		return field.ErrorList{field.Required(path, "")}
	case len(value) > maxTextLength:
		return field.ErrorList{field.TooLong(path, value, maxTextLength)}
	case strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		return field.ErrorList{field.Invalid(path, value, "must not contain spaces or control characters")}
	}
	return nil
}
