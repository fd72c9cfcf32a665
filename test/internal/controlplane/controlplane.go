// Package controlplane runs real etcd, kube-apiserver and kube-controller-manager on loopback, without root.
package controlplane

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/process"
	"github.com/planeguard/planeguard/test/internal/repo"
)

// ControlPlane is a running control plane with no nodes.
type ControlPlane struct {
	*cluster.Cluster
	// Dir holds its data and logs, and goes when it stops.
	Dir string
	// ControllerManager may be frozen, to see what happens without it.
	ControllerManager *process.Process

	kubeBin string
	server  string
	// mu guards processes, for the stand-in kubelets.
	mu        sync.Mutex
	processes []*process.Process

	apiServer     *process.Process
	apiServerArgs []string
}

// Start starts a control plane, with any more flags for its API server, and waits until it serves.
func Start(ctx context.Context, apiServerFlags ...string) (*ControlPlane, error) {
	kubeBin, err := repo.KubeBin()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "planeguard-")
	if err != nil {
		return nil, err
	}
	c := &ControlPlane{Dir: dir, kubeBin: kubeBin}
	if err := c.start(ctx, apiServerFlags); err != nil {
		for _, p := range c.processes {
			err = fmt.Errorf("%w\n\n%s", err, p.Log(10))
		}
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) start(ctx context.Context, apiServerFlags []string) error {
	addresses, err := process.FreeAddresses(3)
	if err != nil {
		return err
	}
	etcd, peer := "http://"+addresses[0], "http://"+addresses[1]
	c.server = "https://" + addresses[2]
	_, port, _ := net.SplitHostPort(addresses[2])
	token := rand.Text()
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err := errors.Join(err,
		os.WriteFile(c.path("sa.key"), key, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
	); err != nil {
		return err
	}

	if _, err := c.run(filepath.Join(c.kubeBin, "etcd"), "--data-dir", c.path("etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer); err != nil {
		return err
	}
	c.apiServerArgs = append([]string{"--etcd-servers", etcd, "--cert-dir", c.Dir,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=198.19.0.0/24", "--token-auth-file", c.path("tokens.csv"), "--authorization-mode=RBAC",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file", c.path("sa.key"), "--service-account-signing-key-file", c.path("sa.key")}, apiServerFlags...)
	if err := c.startAPIServer(); err != nil {
		return err
	}
	kubeconfig, err := c.writeKubeconfig("admin", token)
	if err != nil {
		return err
	}
	if err := cluster.Poll(ctx, 2*time.Minute, func() error {
		if c.Cluster, err = cluster.Connect(c.kubeBin, kubeconfig, ""); err != nil {
			return err
		}
		return c.ready(ctx)
	}); err != nil {
		return fmt.Errorf("kube-apiserver: %w", err)
	}

	c.ControllerManager, err = c.run(filepath.Join(c.kubeBin, "kube-controller-manager"), "--kubeconfig", kubeconfig,
		"--secure-port=0", "--leader-elect=false", "--kube-api-qps=200", "--kube-api-burst=400",
		"--use-service-account-credentials", // As with kubeadm, so that admission can tell the garbage collectors from a person.
		"--controllers=disruption,nodelifecycle,garbagecollector,podgc,serviceaccount,namespace,clusterrole-aggregation")
	if err != nil {
		return err
	}
	return cluster.Poll(ctx, 2*time.Minute, func() error {
		_, err := c.Kube.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *ControlPlane) startAPIServer() (err error) {
	c.apiServer, err = c.run(filepath.Join(c.kubeBin, "kube-apiserver"), c.apiServerArgs...)
	return err
}

func (c *ControlPlane) ready(ctx context.Context) error {
	return c.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
}

// APIServer returns its process, which may be frozen.
func (c *ControlPlane) APIServer() *process.Process { return c.apiServer }

// RestartAPIServer kills the API server, starts it again on the same port, and waits until it serves.
func (c *ControlPlane) RestartAPIServer(ctx context.Context) error {
	c.apiServer.Kill()
	if err := c.startAPIServer(); err != nil {
		return err
	}
	return cluster.Poll(ctx, 2*time.Minute, func() error { return c.ready(ctx) })
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *ControlPlane) run(program string, args ...string) (*process.Process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "TMPDIR="+c.Dir)
	p, err := process.Start(c.path(fmt.Sprintf("%s-%d.log", filepath.Base(program), len(c.processes))), command)
	if err == nil {
		c.processes = append(c.processes, p)
	}
	return p, err
}

func (c *ControlPlane) writeKubeconfig(user, token string) (string, error) {
	path := c.path(user + "-" + rand.Text() + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: c.server, CertificateAuthority: c.path("apiserver.crt")}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: user}},
		CurrentContext: "local",
	}, path)
}

// KubeconfigFor writes a kubeconfig with the rights of a service account, and returns its path.
func (c *ControlPlane) KubeconfigFor(ctx context.Context, namespace, account string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}
	request, err := c.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, account, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return c.writeKubeconfig(namespace+"-"+account, request.Status.Token)
}

// Stop kills everything that the control plane started, and removes its files.
func (c *ControlPlane) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
	_ = os.RemoveAll(c.Dir) // What cannot be removed is in the temporary folder.
}

// Certificate returns the one that the API server presents.
func (c *ControlPlane) Certificate() ([]tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(c.path("apiserver.crt"), c.path("apiserver.key"))
	return []tls.Certificate{certificate}, err
}
