package integration

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/pkg/operator/guard"
	"github.com/planeguard/planeguard/test/internal/cluster"
)

func TestInstallerGoesOnOnlyWhenTheLastMemberIsBack(t *testing.T) {
	t.Parallel()
	l := startLibrary(t)
	precondition := guard.InstallerPrecondition(kubernetes.NewForConfigOrDie(operatorConfig), l.config)
	answers := func(node string, want bool) func() error {
		return func() error {
			safe, reason, err := precondition(t.Context(), node)
			return errors.Join(err, cluster.Expect(safe == want, "the answer for %s is %t: %s", node, safe, reason))
		}
	}
	replaceOperand := func(m member) {
		require.NoError(t, m.operand.DeleteMirrorPod(t.Context()))
		require.NoError(t, m.operand.CreateMirrorPod(t.Context()))
	}

	cluster.Eventually(t, answers(l.a, true))
	l.RequireEvictable(false, l.b, l.c)
	l.members[0].operand.SetHealthy(false)
	replaceOperand(l.members[0])
	cluster.Consistently(t, 3*time.Second, answers(l.b, false))
	l.members[0].operand.SetHealthy(true)
	cluster.Eventually(t, answers(l.b, true))
	l.RequireEvictable(false, l.a, l.c)

	// After its last node, the installer asks nothing more.
	replaceOperand(l.members[1])
	l.AwaitBudget(2, 3)
	l.RequireEvictable(true, l.a, l.c)
}
