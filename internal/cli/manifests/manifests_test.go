package manifests

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
)

func TestBadOptionsPrintNothing(t *testing.T) {
	for want, args := range map[string][]string{
		"--image is required":                   {},
		`--image "a\nkind: Pod"`:                {"--image=a\nkind: Pod"},
		`--guard-namespaces "A_b"`:              {"--image=a", "--guard-namespaces=A_b"},
		`--tolerate ""`:                         {"--image=a", "--tolerate="},
		`--image-pull-secrets ""`:               {"--image=a", "--image-pull-secrets="},
		`--requests "gpu=1"`:                    {"--image=a", "--requests=gpu=1"},
		`--requests "cpu": give an amount`:      {"--image=a", "--requests=cpu"},
		`"memory=128m" is less than a mebibyte`: {"--image=a", "--requests=memory=128m"},
		"is below the request of 64Mi":          {"cloud-controller-manager", "--image=a", "--limits=memory=32Mi"},
		"--namespace is required":               {"cloud-host", "--namespace="},
		`--namespace "A_b"`:                     {"cloud-host", "--namespace=A_b"},
		"may follow, after --":                  {"cloud-controller-manager", "--image=a", "stray"},
		`unknown command "stray"`:               {"alerts", "stray"},
	} {
		var out bytes.Buffer
		command := NewCommand()
		command.SilenceUsage = true
		command.SetOut(&out)
		command.SetErr(io.Discard)
		command.SetArgs(args)
		require.ErrorContains(t, command.Execute(), want)
		require.Empty(t, out.String())
	}
}

func TestNoRuleHasAWildcardOrListsSecrets(t *testing.T) {
	var rules []rbacv1.PolicyRule
	for _, object := range slices.Concat(operatorRBAC(nil, nil, nil), cloudRBAC()) {
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			rules = append(rules, role.Rules...)
		case *rbacv1.Role:
			rules = append(rules, role.Rules...)
		}
	}
	require.NotEmpty(t, rules)
	for _, rule := range rules {
		words := slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs)
		require.NotContains(t, words, "*")
		if slices.Contains(words, "secrets") {
			require.Equal(t, []string{"get"}, rule.Verbs)
		}
	}
}

func TestAConfinedInstallReadsSecretsOnlyWhereItIsTold(t *testing.T) {
	bound := func(o options) (namespaces []string) {
		for _, object := range operatorRBAC(o.guardNamespaces, o.poolNamespaces, o.guestNamespaces) {
			if binding, ok := object.(*rbacv1.ClusterRoleBinding); ok && binding.Name == "planeguard-guests" {
				namespaces = append(namespaces, "all")
			} else if binding, ok := object.(*rbacv1.RoleBinding); ok && binding.Name == "planeguard-guests" {
				namespaces = append(namespaces, binding.Namespace)
			}
		}
		return namespaces
	}
	require.Equal(t, []string{"all"}, bound(options{}))
	require.Empty(t, bound(options{guardNamespaces: []string{"a"}}))
	require.Empty(t, bound(options{poolNamespaces: []string{"a"}}))
	require.Equal(t, []string{"b"}, bound(options{guardNamespaces: []string{"a"}, guestNamespaces: []string{"b"}}))
}
