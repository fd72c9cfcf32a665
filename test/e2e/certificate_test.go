//go:build full

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestWrongCertificateIsReportedAndBlocksNoDrain(t *testing.T) {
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
	g.Run("patch", "validatingwebhookconfiguration", "control-plane.kube-system.guard.planeguard.dev", "--type=json", "-p",
		fmt.Sprintf(`[{"op": "replace", "path": "/webhooks/0/clientConfig/caBundle", "value": %q}]`, base64.StdEncoding.EncodeToString(wrong)))
	g.AwaitCondition(cluster.EvictionsChecked, no, append([]string{"WebhookNotCalled", "does not trust its certificate"}, members...)...)
	g.RequireDrain(members[0], drainFlags()...)
	g.RequireEvictable(false, members[1:]...)

	restore()
	g.Cordon(members[0], false)
	g.AwaitCondition(cluster.EvictionsChecked, yes)
}
