package main

import (
	"fmt"
	"os"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// rulesByPath has the checks that no kubebuilder marker can add. A marker cannot reach the values of a map, or the
// fields of a type from another module. The paths are those that "crds schema" prints.
//
// Objects that break these checks may be stored already, and must stay writable. The API server sees to that for
// patterns, enums and limits, and addRule does for CEL.
var rulesByPath = map[string]func(*schema){
	"VirtualIPPool.spec":                           checkPoolSpec,
	"PlaneGuard.spec.virtualIPPools[].spec":        checkPoolSpec,
	"PlaneGuard.spec.guards[].nodeSelectors":       checkSelectorList,
	"PlaneGuard.spec.guards[].operands[].selector": checkSelector,
	"GuestCluster.spec.nodeCleanup.nodeSelector":   checkLabels,
}

// addRules rewrites a file that controller-gen has just written.
func addRules(file string, crd apiextensionsv1.CustomResourceDefinition) error {
	for path, check := range rulesByPath {
		if kind, fields, _ := strings.Cut(path, "."); kind == crd.Spec.Names.Kind {
			for _, version := range crd.Spec.Versions {
				edit(version.Schema.OpenAPIV3Schema, fields, check)
			}
		}
	}
	// The CRD's own type would add an empty status.
	data, err := yaml.Marshal(map[string]any{
		"apiVersion": crd.APIVersion, "kind": crd.Kind, "metadata": crd.ObjectMeta, "spec": crd.Spec,
	})
	if err != nil {
		return err
	}
	return os.WriteFile(file, append([]byte("---\n"), data...), 0o600)
}

// edit changes the schema at a path such as "guards[].name". It panics if there is none.
func edit(parent *schema, path string, change func(*schema)) {
	step, rest, _ := strings.Cut(path, ".")
	name, isList := strings.CutSuffix(step, "[]")
	property, found := parent.Properties[name]
	if !found {
		panic("rules.go names a field that the CRD does not have: " + path)
	}
	target := &property
	if isList {
		target = property.Items.Schema
	}
	if rest == "" {
		change(target)
	} else {
		edit(target, rest, change)
	}
	parent.Properties[name] = property
}

// addRule adds a CEL rule that passes any value that an update leaves as it was. The API server's own ratcheting is
// not enough: before Kubernetes 1.33 it does not cover writes of the status. The field must not be inside an atomic
// list, where there is no oldSelf.
func addRule(s *schema, rule, message, messageExpression string) {
	s.XValidations = append(s.XValidations, apiextensionsv1.ValidationRule{
		Rule:              "oldSelf.hasValue() && oldSelf.value() == self || " + rule,
		OptionalOldSelf:   new(true),
		Message:           message,
		MessageExpression: messageExpression,
	})
}

func checkPoolSpec(spec *schema) {
	edit(spec, "addresses", checkAddresses)
	edit(spec, "services.addresses", checkAddresses)
	edit(spec, "services.namespaceSelector", checkSelectorFields)
	edit(spec, "nodeSelector", checkLabels)
	edit(spec, "tolerations[].key", func(key *schema) { key.Pattern = "^(" + labelKey + ")?$" })
	edit(spec, "tolerations[].value", checkLabelValue)
	edit(spec, "tolerations[].operator", oneOf("", "Equal", "Exists"))
	edit(spec, "tolerations[].effect", oneOf("", "NoSchedule", "PreferNoSchedule", "NoExecute"))
}

// The checks of addresses are regular expressions, because CEL has no IP library before Kubernetes 1.31. The API
// server's cost limit allows about 120 characters of them in one rule. They must accept all that protocol.ParseRange
// does, and it refuses the few mistakes that they miss.

// addressShape matches an address, a CIDR or a range.
const addressShape = `^(\d+(\.\d+){3}|[\da-fA-F]*:[\da-fA-F.:]+)(/\d+|\s*-\s*([\d.]{7,}|\w*:[\w.:]+))?$`

const notAnAddress = "is not an IPv4 or IPv6 address, such as 198.51.100.10 or 2001:db8::10"

type mistake struct{ pattern, message string }

// shapeMistakes are tried in order on an entry that does not match addressShape.
var shapeMistakes = []mistake{
	{`^$`, "is empty; give an address, or remove the entry"},
	{`://`, "is a URL; give only the IP address"},
	{
		`^([0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F.:]*) *- *[0-9a-fA-F.:]+$`,
		"is not a whole range; write both ends in full, as in 198.51.100.200-198.51.100.203",
	},
	{`[,; ]`, "is a list; give each address as an entry of its own"},
	{`/`, "is not a CIDR, such as 198.51.100.200/30"},
	{`%`, "has a zone; remove it, and name the interface in the field interface"},
	{`(^[0-9]+[.][0-9.]+|]):[0-9]+$`, "has a port; give only the IP address"},
	{`\[`, "is in brackets; remove them"},
	{`^([-a-zA-Z0-9]+[.])*[a-zA-Z][-a-zA-Z0-9]*[.]?(:[0-9]+)?$`, "is a hostname; give the IP address"},
}

// valueMistakes have the shape of an address. Each group is one rule.
var valueMistakes = [][]mistake{
	{
		{`(^|[:-])0\d+\.|\.0\d`, "has a leading zero, which some programs read as octal; remove it"},
		{`(^|\.)(25[6-9]|2[6-9]\d|[3-9]\d\d|\d{4})(\.|$)|:::|\w{5}`, notAnAddress},
		{`^[\d.]+/(3[3-9]|[4-9]\d)$`, "is not a CIDR, such as 198.51.100.200/30"},
	},
	{{
		`^((0|127|169\.254|22[4-9]|23\d)\.|(255\.){3}255$|[0:]+1?$|(?i:ff\w|fe[89ab])\w:)`,
		"is a loopback, multicast, link-local, broadcast or unspecified address; use one from the nodes' subnet",
	}},
	{{
		`\.[1-9]\d*/(1?\d|2[0-4])$|:0*[1-9a-fA-F]\w*/\d\d?$`,
		"could mean one address or its whole subnet; leave out the prefix length, or give the subnet's first address",
	}},
}

func checkAddresses(addresses *schema) {
	matches := func(pattern string) string { return fmt.Sprintf("a.trim().matches(%q)", pattern) }
	// refuse adds a rule against the entries, a, for which isBad is true.
	refuse := func(isBad string, causes []mistake) {
		var cause strings.Builder
		for _, m := range causes {
			fmt.Fprintf(&cause, "%s ? %q : ", matches(m.pattern), m.message)
		}
		addRule(addresses, "!self.exists(a, "+isBad+")", "each entry must be a unicast address, a range or a CIDR",
			fmt.Sprintf("self.map(a, %s, '%%s %%s'.format([strings.quote(a), %s%q]))[0]", isBad, &cause, notAnAddress))
	}
	refuse("!"+matches(addressShape), shapeMistakes)
	for _, group := range valueMistakes {
		var patterns []string
		for _, m := range group {
			patterns = append(patterns, m.pattern)
		}
		refuse(matches(strings.Join(patterns, "|")), group)
	}
}

const (
	dnsLabel  = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
	labelName = `[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?`
	labelKey  = `(` + dnsLabel + `([.]` + dnsLabel + `)*/)?` + labelName

	// isLabelKey is a CEL expression about one key, k.
	isLabelKey   = `k.matches('^` + labelKey + `$')`
	labelKeyHint = "at most 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end, " +
		"after an optional prefix such as example.com/"

	// maxSelectorTerms is there because the API server refuses a CEL rule over a map or list of unlimited size.
	maxSelectorTerms = 128
)

// checkLabels is for a map of labels.
func checkLabels(labels *schema) {
	checkLabelValue(labels.AdditionalProperties.Schema)
	addRule(labels, "self.all(k, "+isLabelKey+")", "each key must be a label key",
		fmt.Sprintf("self.map(k, !%s, '%%s is not a label key; use %s'.format([strings.quote(k)]))[0]",
			isLabelKey, labelKeyHint))
}

// checkLabelValue uses a pattern, because CEL over a string of unlimited length would cost too much.
func checkLabelValue(value *schema) { value.Pattern = "^(" + labelName + ")?$" }

// selectorRules are about one metav1.LabelSelector, whose name takes the place of %[1]s.
var selectorRules = []struct{ rule, message string }{
	{
		"!has(%[1]s.matchLabels) || %[1]s.matchLabels.all(k, " + isLabelKey + ")",
		"each key of matchLabels must be a label key: " + labelKeyHint,
	},
	{
		"!has(%[1]s.matchExpressions) || %[1]s.matchExpressions.all(e, " +
			"(e.operator == 'In' || e.operator == 'NotIn') == (has(e.values) && size(e.values) > 0))",
		"in matchExpressions, In and NotIn need values, and Exists and DoesNotExist take none",
	},
}

func checkSelector(selector *schema) {
	checkSelectorFields(selector)
	for _, r := range selectorRules {
		addRule(selector, fmt.Sprintf(r.rule, "self"), r.message, "")
	}
}

// checkSelectorList is for an atomic list of selectors, so its rules are on the list.
func checkSelectorList(list *schema) {
	checkSelectorFields(list.Items.Schema)
	for _, r := range selectorRules {
		addRule(list, "self.all(s, "+fmt.Sprintf(r.rule, "s")+")", r.message, "")
	}
}

func checkSelectorFields(selector *schema) {
	edit(selector, "matchLabels", func(labels *schema) {
		labels.MaxProperties = new(int64(maxSelectorTerms))
		checkLabelValue(labels.AdditionalProperties.Schema)
	})
	edit(selector, "matchExpressions", func(list *schema) { list.MaxItems = new(int64(maxSelectorTerms)) })
	edit(selector, "matchExpressions[].key", func(key *schema) { key.Pattern = "^" + labelKey + "$" })
	edit(selector, "matchExpressions[].operator", oneOf("In", "NotIn", "Exists", "DoesNotExist"))
	edit(selector, "matchExpressions[].values[]", checkLabelValue)
}

func oneOf(choices ...string) func(*schema) {
	return func(s *schema) {
		for _, choice := range choices {
			s.Enum = append(s.Enum, apiextensionsv1.JSON{Raw: fmt.Appendf(nil, "%q", choice)})
		}
	}
}
