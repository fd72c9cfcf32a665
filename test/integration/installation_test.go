package integration

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
)

// installation is the operator's binary on three masters. There is one PlaneGuard, so these tests take turns.
type installation struct {
	cluster.Guard
	t        *testing.T
	masters  []member
	a, b, c  string
	operator *controlplane.Operator
}

func newInstallation(t *testing.T) *installation {
	t.Helper()
	in := newEmptyInstallation(t)
	for _, role := range []string{"control-plane", "master", "control-plane"} {
		in.addMaster(role)
	}
	in.a, in.b, in.c = in.masters[0].Name, in.masters[1].Name, in.masters[2].Name
	return in
}

// newEmptyInstallation has no masters yet.
func newEmptyInstallation(t *testing.T) *installation {
	t.Helper()
	in := &installation{t: t}
	t.Cleanup(func() {
		cleanUp(t, "planeguards --all", "leases --all -n planeguard-system", agentsClusterObjects, "pods,pdb,sa -A -l planeguard.dev/guard --force",
			"configmaps -n planeguard-system -l planeguard.dev/address-grants")
	})
	in.Guard = plane.Guard(t, newNamespace(t), "server")
	return in
}

// agentsClusterObjects must go before the guard pods, since a webhook whose agents have ended lets none be deleted.
const agentsClusterObjects = "validatingwebhookconfigurations,clusterroles,clusterrolebindings -l planeguard.dev/member-agent"

// cleanUp runs kubectl delete with each list of arguments. It retries, because the API server goes on calling a
// deleted webhook for a moment.
func cleanUp(t *testing.T, deletions ...string) {
	t.Helper()
	for _, args := range deletions {
		require.NoError(t, cluster.Poll(context.Background(), cluster.Patience, func() error {
			_, err := plane.Kubectl(context.Background(), strings.Fields("delete "+args)...)
			return err
		}))
	}
}

func startInstallation(t *testing.T) *installation {
	t.Helper()
	in := newInstallation(t)
	in.apply(in.entry("server", ""))
	in.start(oldImage)
	in.AwaitBudget(2, 3)
	in.AwaitCondition("Progressing", no)
	return in
}

func (in *installation) addMaster(role string) {
	name := fmt.Sprintf("%s-%c", in.Namespace, 'a'+len(in.masters))
	in.masters = append(in.masters, addMember(in.t, in.Namespace, name, map[string]string{"node-role.kubernetes.io/" + role: ""}))
}

func (in *installation) start(image string) {
	in.t.Helper()
	operator, err := plane.StartOperator(in.t.Context(), planeguard, image)
	require.NoError(in.t, err)
	in.operator = operator
	in.t.Cleanup(func() {
		operator.Kill()
		if in.t.Failed() {
			in.t.Log(operator.Log(60))
		}
	})
}

// entry returns an entry of spec.guards for the members' operand, with more fields.
func (in *installation) entry(name, more string) string {
	return fmt.Sprintf(`{name: %s, namespace: %s, minReadySeconds: 1, %s operands: [{name: server, selector: {matchLabels: {app: server}}, probe: {port: %d}}]}`,
		name, in.Namespace, more, operandPort)
}

func (in *installation) apply(guards ...string) {
	in.t.Helper()
	require.NoError(in.t, in.Apply(in.t.Context(), cluster.PlaneGuardWith(guards...)))
}

func (in *installation) sibling(name string) cluster.Guard {
	return plane.Guard(in.t, in.Namespace, name)
}

func (in *installation) awaitOutput(want string, args ...string) {
	in.t.Helper()
	cluster.Eventually(in.t, func() error {
		out, _ := in.Kubectl(in.t.Context(), args...)
		return cluster.Expect(strings.Contains(out, want), "kubectl %v printed %q, want %q", args, out, want)
	})
}
