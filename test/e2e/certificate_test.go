//go:build full

package e2e

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestWrongCertificateRefusesDrainsUntilAMemberIsReleased(t *testing.T) {
	g := setUp(t)
	g.AwaitCondition(cluster.EvictionsChecked, yes)

	// The operator would mend the webhook at once.
	roles := g.Kube.RbacV1().ClusterRoles()
	role, err := roles.Get(t.Context(), "planeguard", metav1.GetOptions{})
	require.NoError(t, err)
	role.ResourceVersion, role.ManagedFields = "", nil
	restore := func() {
		_, err := roles.Update(context.Background(), role, metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	defer restore()
	readOnly := role.DeepCopy()
	i := slices.IndexFunc(role.Rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.Resources, "validatingwebhookconfigurations") })
	readOnly.Rules[i].Verbs = []string{"get", "list", "watch"}
	_, err = roles.Update(t.Context(), readOnly, metav1.UpdateOptions{})
	require.NoError(t, err)

	wrong, _, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	require.NoError(t, err)
	webhooks := g.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration, err := webhooks.Get(t.Context(), "control-plane.kube-system.guard.planeguard.dev", metav1.GetOptions{})
	require.NoError(t, err)
	for i := range configuration.Webhooks {
		configuration.Webhooks[i].ClientConfig.CABundle = wrong
	}
	_, err = webhooks.Update(t.Context(), configuration, metav1.UpdateOptions{})
	require.NoError(t, err)
	g.AwaitCondition(cluster.EvictionsChecked, no, append([]string{"WebhookNotCalled", "does not trust its certificate"}, members...)...)
	g.RequireEvictable(false, members...)

	g.Run("annotate", "node", members[0], "planeguard.dev/release=true")
	unrelease := func() { g.Run("annotate", "node", members[0], "planeguard.dev/release-") }
	defer unrelease()
	cluster.Eventually(t, func() error { return cluster.Expect(g.Pods()[members[0]] == nil, "the released member has a guard") })
	g.RequireDrain(members[0], drainFlags()...)
	g.RequireEvictable(false, members[1:]...)

	restore()
	unrelease()
	g.Cordon(members[0], false)
	g.AwaitCondition(cluster.EvictionsChecked, yes)
	g.AwaitCalm(3)
	g.RequireEvictable(true, members...)
}
