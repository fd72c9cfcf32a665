package manifests

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
)

func TestBadOptionsPrintNothing(t *testing.T) {
	for want, options := range map[string]Options{
		"--image is required":      {},
		`--image "a\nkind: Pod"`:   {Image: "a\nkind: Pod"},
		`--guard-namespaces "A_b"`: {Image: "a", GuardNamespaces: []string{"A_b"}},
	} {
		var out bytes.Buffer
		require.ErrorContains(t, Write(&out, options), want)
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
	bound := func(options Options) (namespaces []string) {
		for _, object := range operatorRBAC(options.GuardNamespaces, options.PoolNamespaces, options.GuestNamespaces) {
			if binding, ok := object.(*rbacv1.ClusterRoleBinding); ok && binding.Name == "planeguard-guests" {
				namespaces = append(namespaces, "all")
			} else if binding, ok := object.(*rbacv1.RoleBinding); ok && binding.Name == "planeguard-guests" {
				namespaces = append(namespaces, binding.Namespace)
			}
		}
		return namespaces
	}
	require.Equal(t, []string{"all"}, bound(Options{}))
	require.Empty(t, bound(Options{GuardNamespaces: []string{"a"}}))
	require.Empty(t, bound(Options{PoolNamespaces: []string{"a"}}))
	require.Equal(t, []string{"b"}, bound(Options{GuardNamespaces: []string{"a"}, GuestNamespaces: []string{"b"}}))
}
