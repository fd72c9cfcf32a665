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
	"github.com/planeguard/planeguard/test/internal/kubeadm"
	"github.com/planeguard/planeguard/test/internal/repo"
)

const guestPort = 7443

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
    command: [kube-apiserver, --secure-port=%[5]d, "--etcd-servers=http://127.0.0.1:7379", --authorization-mode=RBAC,
      --token-auth-file=/pki/tokens.csv, --tls-cert-file=/pki/tls.crt, --tls-private-key-file=/pki/tls.key,
      --service-account-issuer=guest, --service-account-key-file=/pki/tls.key, --service-account-signing-key-file=/pki/tls.key]
`

func TestAGuestIsReachedThroughItsPool(t *testing.T) {
	if lab == nil {
		t.Skip("it needs the network and images of the tests' own cluster")
	}
	setUpWith(t)
	neverDegraded(t)
	g := startGuest(t, "blue")
	g.requireNodeCleanup("stale")

	g.host.Run("delete", "pod", "api", "-n", g.Namespace)
	g.Delete()
	g.AwaitGone()
	require.Empty(t, g.host.Run("get", "vipp", "-n", g.Namespace, "-o", "name"))
}

// runningGuest is a GuestCluster whose real API server runs in a pod, behind the guest's own pool.
type runningGuest struct {
	cluster.Guest
	pool cluster.Pool
	// node is where the API server runs.
	node *kubeadm.Node
	// host and inside run kubectl on the lab's cluster and on the guest.
	host, inside cluster.Guard
}

// startGuest makes a namespace with a reachable guest in it, which has one Ready Node named "api".
func startGuest(t *testing.T, namespace string) runningGuest {
	const address = "198.51.100.129"
	host := guardVia(t, lab.ViaEndpoint)
	host.Run("create", "namespace", namespace)
	t.Cleanup(func() {
		_, err := host.Kubectl(context.Background(), "delete", "namespace", namespace, "--wait=false")
		require.NoError(t, err)
	})
	host.DumpOnFailure(t, namespace)
	require.NoError(t, host.Apply(t.Context(), cluster.PlaneGuardWith(preset)+"  addressGrants: [{namespace: "+namespace+", cidrs: [198.51.100.128/28]}]"))
	pool, g := host.Pool(t, namespace, "api"), host.Guest(t, namespace, namespace)
	pool.Set([]string{address}, anyTaint, fmt.Sprintf("controlPlaneEndpoint: {host: %s, port: %d}", address, guestPort),
		fmt.Sprintf("healthcheck: {httpGet: {port: %d, path: /readyz}}", guestPort))
	g.Set(cluster.PoolRef("api"), g.SecretRef(), "nodeCleanup: {matchByName: true, confirmFor: 2s, minimumNodeAge: 2s, maxDeletions: 5}")
	endpoint := g.AwaitPhase(v1alpha1.PhaseProvisioned).ControlPlaneEndpoint
	server := "https://" + net.JoinHostPort(endpoint.Host, fmt.Sprint(endpoint.Port))

	// Only now is there a certificate, and then a server. It is on a node that the address does not prefer.
	certificate, key, err := certutil.GenerateSelfSignedCertKey(endpoint.Host, nil, nil)
	require.NoError(t, err)
	token := rand.Text()
	host.Run("create", "secret", "generic", "pki", "-n", namespace,
		"--from-literal=tls.crt="+string(certificate), "--from-literal=tls.key="+string(key), "--from-literal=tokens.csv="+token+",admin,admin,system:masters")
	node := lab.Others(lab.Node(pool.AwaitCondition(v1alpha1.PoolReady, no, "Unhealthy").Addresses[0].PreferredNode))[0]
	require.NoError(t, host.Apply(t.Context(), fmt.Sprintf(guestAPIServer, namespace, node.Name, lab.ImageOf("etcd"), lab.ImageOf("kube-apiserver"), guestPort)))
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

	running := runningGuest{Guest: g, pool: pool, node: node, host: host, inside: inGuest}
	running.addNode("api", yes) // Its machine is the pod "api".
	g.AwaitCondition(v1alpha1.GuestReachable, yes)
	return running
}

func (g runningGuest) addNode(name, ready string) {
	g.T.Helper()
	const node = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}`
	_, err := g.inside.KubectlWithInput(g.T.Context(), fmt.Sprintf(node, name, ready), "create", "-f", "-")
	require.NoError(g.T, err)
}

// requireNodeCleanup adds a Node that has no machine, and waits until it alone is deleted.
func (g runningGuest) requireNodeCleanup(name string) {
	g.T.Helper()
	g.addNode(name, "Unknown")
	cluster.Eventually(g.T, func() error {
		nodes := g.inside.Run("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}")
		return cluster.Expect(nodes == "api", "the guest's Nodes are %q", nodes)
	})
}
