package integration

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/controlplane"
)

// startOwnControlPlane keeps an uninstall from removing what the other tests share.
func startOwnControlPlane(t *testing.T) (own *controlplane.ControlPlane, uninstall func(flags ...string) (string, error)) {
	own, err := controlplane.Start(t.Context())
	require.NoError(t, err)
	t.Cleanup(own.Stop)
	return own, func(flags ...string) (string, error) {
		out, err := exec.CommandContext(t.Context(), planeguard, append([]string{"uninstall", "--kubeconfig", own.Kubeconfig}, flags...)...).CombinedOutput()
		return string(out), err
	}
}

// No agent runs here, so only the test on the kubeadm cluster has a webhook to remove.
func TestUninstall(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	own, uninstall := startOwnControlPlane(t)
	g := own.Guard(t, "kube-system", "control-plane")
	// The same cluster is also a guest of one cluster and the host of another, which are separate installs.
	require.NoError(t, own.Install(ctx, planeguard, "guest-account"))
	require.NoError(t, own.Install(ctx, planeguard, "cloud-host", "--namespace=default", "--load-balancer"))
	require.NoError(t, own.InstallOpenShiftCRDs(ctx, cluster.ClusterOperatorCRD))
	require.NoError(t, own.Apply(ctx, `---
{apiVersion: v1, kind: Namespace, metadata: {name: blue}}
---
{apiVersion: v1, kind: Node, metadata: {name: m1, labels: {node-role.kubernetes.io/control-plane: ""}},
 status: {addresses: [{type: InternalIP, address: 127.0.0.2}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: m2, labels: {node-role.kubernetes.io/control-plane: ""}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: blue, name: not-planeguards}, spec: {minAvailable: 1}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: another-operators-agent, labels: {planeguard.dev/member-agent: a}}}
`))
	const agentLabels = "{app.kubernetes.io/managed-by: planeguard, planeguard.dev/member-agent: control-plane}"
	const kinds = "pdb,pods,daemonsets,deployments,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings," +
		"validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,crd,namespaces,clusteroperators"
	everything := func() []string { return strings.Fields(g.Run("get", kinds, "-A", "-o", "name")) }
	cluster.Eventually(t, func() error { _, err := own.Kubectl(ctx, "get", "serviceaccount", "-n", "blue", "default"); return err })
	before := everything()

	for name, operatorRuns := range map[string]bool{"with the operator running": true, "with the operator gone": false} {
		t.Log(name)
		require.NoError(t, own.Install(ctx, planeguard, "--image", oldImage, "--guard-namespaces=kube-system", "--pool-namespaces=blue", "--guest-namespaces=blue"))
		require.NoError(t, own.Apply(ctx, cluster.PlaneGuardWith(`{name: control-plane, preset: Kubeadm}`)+`  virtualIPPools: [{name: api, spec: {addresses: [192.0.2.1]}}]
---
{apiVersion: planeguard.dev/v1alpha1, kind: GuestCluster, metadata: {namespace: blue, name: guest}, spec: {kubeconfigSecretRef: {name: absent}}}
`))
		operator, err := own.StartOperator(ctx, planeguard, oldImage)
		require.NoError(t, err)
		pool := cluster.Pool{Cluster: own.Cluster, T: t, Namespace: cluster.OperatorNamespace, Name: "api"}
		pool.AwaitCondition(v1alpha1.PoolConfigured, yes)
		cluster.Eventually(t, func() error {
			made := strings.Join(everything(), " ") + g.Run("get", "guestcluster", "-n", "blue", "guest", "-o", "jsonpath={.metadata.finalizers}")
			return cluster.Expect(cluster.HasAll(made, "control-plane-guard-pdb", "pod/control-plane-guard-m1", "daemonset.apps/api-vip", "daemonset.apps/control-plane-member-agent",
				"clusteroperator.config.openshift.io/planeguard", "planeguard.dev/guest-cluster"), "there are only %s", made)
		})
		uid := g.Run("get", "guestcluster", "-n", "blue", "guest", "-o", "jsonpath={.metadata.uid}")
		require.NoError(t, own.Apply(ctx, `---
{apiVersion: v1, kind: Secret, metadata: {namespace: blue, name: infrastructure,
  ownerReferences: [{apiVersion: planeguard.dev/v1alpha1, kind: GuestCluster, name: guest, uid: `+uid+`}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: agent, labels: `+agentLabels+`}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: agent, labels: `+agentLabels+`},
 roleRef: {kind: ClusterRole, name: agent}}`))
		if !operatorRuns {
			operator.Kill()
			// The uninstall must orphan the infrastructure of a guest that is already being deleted, too.
			g.Run("delete", "guestcluster", "-n", "blue", "guest", "--wait=false")
		}

		out, err := uninstall()
		require.Error(t, err)
		require.Contains(t, out, "planeguard-system/api has 1")
		require.Subset(t, everything(), []string{"deployment.apps/planeguard", "poddisruptionbudget.policy/control-plane-guard-pdb"})

		if operatorRuns {
			out, err = uninstall("--withdraw-addresses", "--keep-crds", "--keep-namespace")
			require.NoError(t, err, out)
			require.NotContains(t, everything(), "poddisruptionbudget.policy/control-plane-guard-pdb")
			require.Equal(t, "cluster api guest ", g.Run("get", "planeguards,virtualippools,guestclusters", "-A", "-o",
				"jsonpath={range .items[*]}{.metadata.name}{.metadata.finalizers}{.status} {end}"), "only the specs are kept")
		}
		out, err = uninstall("--withdraw-addresses")
		require.NoError(t, err, out)
		// No kubelet is there to end the guard pods, which stay terminating.
		for _, pod := range g.Pods() {
			require.NotNil(t, pod.DeletionTimestamp, pod.Name)
			g.Delete("pod", "-n", g.Namespace, pod.Name, "--force")
		}
		require.ElementsMatch(t, before, everything(), out)
		require.Empty(t, g.Run("get", "secret", "-n", "blue", "infrastructure", "-o", "jsonpath={.metadata.ownerReferences}"))
		operator.Kill()
	}

	out, err := uninstall()
	require.NoError(t, err)
	require.Equal(t, "planeguard is uninstalled.\n", out)
}

// The webhook here is not ours, so that it outlasts the step that deletes ours, as one in an API server's cache does.
func TestUninstallWaitsForADeletedWebhookToBeForgotten(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	own, uninstall := startOwnControlPlane(t)
	// The API server does not trust this server, so each call fails.
	webhook := httptest.NewUnstartedServer(nil)
	webhook.Config.ErrorLog = log.New(io.Discard, "", 0)
	var calls atomic.Int32
	webhook.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			calls.Add(1)
		}
	}
	webhook.StartTLS()
	t.Cleanup(webhook.Close)
	require.NoError(t, own.Apply(ctx, `---
{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: guard, labels: {app.kubernetes.io/managed-by: planeguard}},
 spec: {containers: [{name: guard, image: a}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: lingering},
 webhooks: [{name: lingering.example.com, clientConfig: {url: "`+webhook.URL+`"}, sideEffects: None, admissionReviewVersions: [v1],
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}]}]}`))
	cluster.Eventually(t, func() error {
		_, err := own.Kubectl(ctx, "delete", "pod", "-n", "default", "guard", "--dry-run=server")
		return cluster.Expect(err != nil, "the webhook is not called yet")
	})

	before := calls.Load()
	var out string
	ended := make(chan error, 1)
	go func() {
		var err error
		out, err = uninstall()
		ended <- err
	}()
	cluster.Eventually(t, func() error { return cluster.Expect(calls.Load() > before, "the uninstall has not met the webhook") })
	_, err := own.Kubectl(ctx, "delete", "validatingwebhookconfiguration", "lingering")
	err = errors.Join(err, <-ended)
	require.NoError(t, err, out)
	require.Contains(t, out, "Deleting pods default/guard")
}

func TestUninstallThatKeepsCRDsLosesNoInfrastructure(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	own, uninstall := startOwnControlPlane(t)
	g := own.Guard(t, "kube-system", "control-plane")
	show := func(kind, path string) string {
		return g.Run("get", kind, "-n", "default", "-o", "jsonpath={.items[*]."+path+"}")
	}
	await := func(want, kind, path string) {
		t.Helper()
		cluster.Eventually(t, func() error {
			got := show(kind, path)
			return cluster.Expect(got == want, "%s %s is %q, with status %s", kind, path, got, show(kind, "status"))
		})
	}
	install := func() *controlplane.Operator {
		require.NoError(t, own.Install(ctx, planeguard, "--image", oldImage))
		operator, err := own.StartOperator(ctx, planeguard, oldImage)
		require.NoError(t, err)
		t.Cleanup(operator.Kill)
		return operator
	}
	operator := install()
	require.NoError(t, own.Apply(ctx, `---
{apiVersion: planeguard.dev/v1alpha1, kind: PlaneGuard, metadata: {name: cluster},
 spec: {addressGrants: [{namespace: default, cidrs: [192.0.2.0/28]}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: m1, labels: {node-role.kubernetes.io/control-plane: ""}},
 status: {addresses: [{type: InternalIP, address: 127.0.0.2}]}}
---
{apiVersion: planeguard.dev/v1alpha1, kind: VirtualIPPool, metadata: {namespace: default, name: api},
 spec: {addresses: [192.0.2.1], controlPlaneEndpoint: {host: 192.0.2.1, port: 6443}}}
---
{apiVersion: planeguard.dev/v1alpha1, kind: GuestCluster, metadata: {namespace: default, name: blue},
 spec: {infrastructureRef: {apiGroup: planeguard.dev, kind: VirtualIPPool, name: api}}}
`))
	await("blue", "vipp", "metadata.ownerReferences[*].name")
	await("true", "vipp", "status.initialization.provisioned")
	operator.Kill()

	out, err := uninstall("--withdraw-addresses", "--keep-crds", "--keep-namespace")
	require.NoError(t, err, out)
	require.JSONEq(t, `{"initialization": {"provisioned": true}}`, show("vipp", "status"))
	require.Empty(t, show("guests", "status.conditions"))
	g.Run("patch", "guests", "-n", "default", "blue", "--type=merge", "-p", `{"spec": {"deletionPolicy": "Orphan"}}`)
	g.Run("delete", "guests", "-n", "default", "blue", "--wait=false")
	require.Equal(t, "blue", show("guests", "metadata.name"), "the garbage collector would now delete the pool")

	install()
	await("", "guests", "metadata.name")
	require.Equal(t, "api", show("vipp", "metadata.name"))
	require.Empty(t, show("vipp", "metadata.ownerReferences"))
}
