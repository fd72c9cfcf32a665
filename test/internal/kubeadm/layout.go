package kubeadm

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/test/internal/etcd"
)

// Placement says how a node runs one of the control plane's programs.
type Placement int

// A program on the host has no mirror pod, and nothing restarts it.
const (
	InStaticPod Placement = iota
	OnHost
	Nowhere
)

const stockManifests = "/etc/kubernetes/stock"

// Rearrange makes the cluster look like another installer's. It lets place edit each of kubeadm's static pods and say
// where it runs, and then reboots every node at once. It starts from kubeadm's own files each time, so with nil it
// restores those.
func (l *Lab) Rearrange(ctx context.Context, place func(*Node, *corev1.Pod) Placement) error {
	var nodes errgroup.Group
	for _, n := range l.Nodes {
		nodes.Go(func() error { return n.rearrange(ctx, place) })
	}
	return nodes.Wait()
}

func (n *Node) rearrange(ctx context.Context, place func(*Node, *corev1.Pod) Placement) error {
	// With that name, the kubelet of a node that has no API server can be sent to another's.
	const firstTime = `test -d "$1" || { cp -r "$0" "$1" && sed -i '/^    server:/a\    tls-server-name: kubernetes' /etc/kubernetes/kubelet.conf; }`
	if _, err := n.Run(ctx, "sh", "-c", firstTime, manifests, stockManifests); err != nil {
		return err
	}
	n.onHost = map[string][]string{}
	for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		file := component + ".yaml"
		text, err := n.Run(ctx, "cat", stockManifests+"/"+file)
		var pod corev1.Pod
		if err := errors.Join(err, yaml.Unmarshal([]byte(text), &pod)); err != nil {
			return err
		}
		placement := InStaticPod
		if place != nil {
			placement = place(n, &pod)
			edited, _ := yaml.Marshal(pod) // It was read from YAML.
			text = string(edited)
		}
		if placement == InStaticPod {
			_, err = shell(ctx, text, n.Enter([]string{"sh", "-c", `cat >/etc/kubernetes/new && mv /etc/kubernetes/new "$0"`, manifests + file})...)
		} else {
			_, err = n.Run(ctx, "rm", "-f", manifests+file)
		}
		if err != nil {
			return err
		}
		if placement == OnHost {
			n.onHost[component] = pod.Spec.Containers[0].Command[1:]
		}
	}
	if err := errors.Join(n.PowerOff(ctx), n.PowerOn(ctx)); err != nil {
		return err
	}
	var errs []error
	for component := range n.onHost {
		errs = append(errs, n.StartOnHost(ctx, component))
	}
	return errors.Join(errs...)
}

// StartOnHost starts a program that Rearrange has placed on the host, as after it was killed.
func (n *Node) StartOnHost(ctx context.Context, component string) error {
	// It is left to the node's own first process. Under nsenter, a SIGSTOP would stop that too, for good.
	words := []string{"sh", "-c", `"$@" >>"$0" 2>&1 &`, n.log(component), n.program(component)}
	for _, arg := range n.onHost[component] {
		words = append(words, strings.Replace(arg, "=/audit/", "=/var/log/audit/", 1))
	}
	_, err := n.Run(ctx, words...)
	return err
}

// SetFlag gives the static pod's program a flag, in place of any that it has. An empty value only takes that away.
func SetFlag(pod *corev1.Pod, name, value string) {
	container := &pod.Spec.Containers[0]
	container.Command = slices.DeleteFunc(container.Command, func(word string) bool { return strings.HasPrefix(word, name+"=") })
	if value != "" {
		container.Command = append(container.Command, name+"="+value)
	}
}

// Filter adds nftables rules to the node's own network, until it next boots.
func (n *Node) Filter(ctx context.Context, rules string) error {
	_, err := shell(ctx, rules, n.Enter([]string{"nft", "--file", "-"})...)
	return err
}

// Etcd returns a client of the node's etcd.
func (n *Node) Etcd(t testing.TB) etcd.Client {
	const pki = "/etc/kubernetes/pki/etcd"
	authorities, err := cert.NewPool(n.disk(pki, "ca.crt"))
	require.NoError(t, err)
	certificate, err := tls.LoadX509KeyPair(n.disk(pki, "healthcheck-client.crt"), n.disk(pki, "healthcheck-client.key"))
	require.NoError(t, err)
	return etcd.Connect(t, n.IP+":2379", &tls.Config{RootCAs: authorities, Certificates: []tls.Certificate{certificate}})
}

// IsDefragmenting asks the node's etcd at its metrics port. One that does not answer is not.
func (n *Node) IsDefragmenting(ctx context.Context) bool {
	dial := func(ctx context.Context, network, address string) (connection net.Conn, _ error) {
		err := n.InNetwork(func() (err error) {
			connection, err = (&net.Dialer{}).DialContext(ctx, network, address)
			return err
		})
		return connection, err
	}
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:2381/metrics", nil) // The URL is valid.
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	metrics, _ := io.ReadAll(response.Body) // Then it has not answered.
	return bytes.Contains(metrics, []byte("\netcd_disk_defrag_inflight 1\n"))
}

// IssueTenDayCertificate is a script for a node, which has kubeadm issue the API server's certificate for ten days.
const IssueTenDayCertificate = `cat >/var/lib/ten-days.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
certificateValidityPeriod: 240h
END
kubeadm certs renew apiserver --config /var/lib/ten-days.yaml`
