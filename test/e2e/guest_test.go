package e2e

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/guestapi"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const guestAPIServer = `apiVersion: v1
kind: Pod
metadata: {name: api, namespace: %[1]s}
spec:
  nodeName: %[2]s
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  volumes: [{name: pki, secret: {secretName: pki}}]
  containers:
  - name: etcd
    image: %[3]s
    command: [etcd, --data-dir=/etcd, --unsafe-no-fsync, "--listen-peer-urls=http://127.0.0.1:7380",
      "--listen-client-urls=http://127.0.0.1:7379", "--advertise-client-urls=http://127.0.0.1:7379"]
  - name: api
    image: %[4]s
    volumeMounts: [{name: pki, mountPath: /pki}]
    command: [kube-apiserver, --secure-port=7443, "--etcd-servers=http://127.0.0.1:7379", --authorization-mode=RBAC,
      --token-auth-file=/pki/tokens.csv, --tls-cert-file=/pki/tls.crt, --tls-private-key-file=/pki/tls.key,
      --service-account-issuer=guest, --service-account-key-file=/pki/tls.key, --service-account-signing-key-file=/pki/tls.key]
`

func TestAGuestIsReachedThroughItsPool(t *testing.T) {
	if lab == nil {
		t.Skip("it needs the network and images of the tests' own cluster")
	}
	const namespace, address = "blue", "198.51.100.129"
	beginWith(t)
	neverDegraded(t)
	host := guardVia(t, lab.ViaEndpoint)
	host.Run("create", "namespace", namespace)
	t.Cleanup(func() {
		_, err := host.Kubectl(context.Background(), "delete", "namespace", namespace, "--wait=false")
		require.NoError(t, err)
	})
	host.DumpOnFailure(t, namespace)
	require.NoError(t, host.Apply(t.Context(), cluster.PlaneGuardWith(preset)+"  addressGrants: [{namespace: blue, cidrs: [198.51.100.128/28]}]"))
	pool, g := host.Pool(t, namespace, "api"), host.Guest(t, namespace, "blue")
	pool.Set([]string{address}, anyTaint, "controlPlaneEndpoint: {host: "+address+", port: 7443}", "healthcheck: {httpGet: {port: 7443, path: /readyz}}")
	g.Set(cluster.PoolRef("api"), g.SecretRef(), "nodeCleanup: {matchByName: true, confirmFor: 2s, minimumNodeAge: 2s}")
	endpoint := g.AwaitPhase(v1alpha1.PhaseProvisioned).ControlPlaneEndpoint
	server := "https://" + net.JoinHostPort(endpoint.Host, fmt.Sprint(endpoint.Port))

	// Only now is there a certificate, and then a server. It is on a node that the address does not prefer.
	certificate, key, err := certutil.GenerateSelfSignedCertKey(endpoint.Host, nil, nil)
	require.NoError(t, err)
	token := rand.Text()
	host.Run("create", "secret", "generic", "pki", "-n", namespace,
		"--from-literal=tls.crt="+string(certificate), "--from-literal=tls.key="+string(key), "--from-literal=tokens.csv="+token+",admin,admin,system:masters")
	node := lab.Others(lab.Node(pool.AwaitCondition(v1alpha1.PoolReady, no, "Unhealthy:").Addresses[0].PreferredNode))[0]
	require.NoError(t, host.Apply(t.Context(), fmt.Sprintf(guestAPIServer, namespace, node.Name, lab.ImageOf("etcd"), lab.ImageOf("kube-apiserver"))))
	pool.AwaitHolder(address, node.Name)
	g.AwaitCondition(v1alpha1.GuestInfrastructureReady, yes)

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	kubeBin, err := repo.KubeBin()
	require.NoError(t, errors.Join(err, os.WriteFile(kubeconfig, []byte(guestapi.Kubeconfig(server, certificate, token)), 0o600)))
	admin, err := cluster.Connect(kubeBin, kubeconfig, "")
	require.NoError(t, err)
	inGuest := guardVia(t, admin)
	require.NoError(t, admin.Install(t.Context(), planeguard, "guest-account"))
	g.SetKubeconfig(guestapi.Kubeconfig(server, certificate, strings.TrimSpace(inGuest.Run("create", "token", "planeguard-host", "-n", "kube-system"))))

	// The pod "api" is the machine of the Node "api".
	for name, ready := range map[string]string{"api": yes, "stale": "Unknown"} {
		_, err := admin.KubectlWithInput(t.Context(),
			fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}`, name, ready), "create", "-f", "-")
		require.NoError(t, err)
	}
	cluster.Eventually(t, func() error {
		nodes := inGuest.Run("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}")
		return cluster.Expect(nodes == "api", "the guest's Nodes are %q", nodes)
	})
	g.AwaitCondition(v1alpha1.GuestReachable, yes)

	host.Run("delete", "pod", "api", "-n", namespace)
	g.Delete()
	g.AwaitGone()
	require.Empty(t, host.Run("get", "vipp", "-n", namespace, "-o", "name"))
}
