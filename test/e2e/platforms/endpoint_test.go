//go:build full

package platforms

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/planeguard/planeguard/test/internal/cluster"
	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

// The lab is built with its address, so that is first taken away. The recipe then leaves the lab as it was.
func TestRecipeThatGivesARunningClusterItsAddress(t *testing.T) {
	const section = "static-virtual-ip: Give a running cluster its address"
	r, first := newReader(t), lab.Nodes[0]
	worker, err := lab.AddWorker(t.Context(), "m4")
	t.Cleanup(func() {
		_, err := r.Kubectl(context.Background(), "delete", "--ignore-not-found", "-n", "kube-system", "node/m4", "configmap/kube-proxy", "daemonset/kube-proxy")
		r.must(errors.Join(err, worker.PowerOff(context.Background())))
	})
	r.must(err)
	// The nodes have no systemd, and start their kubelet again by themselves.
	onEveryNode := func(script string) {
		for _, node := range append(lab.Others(), worker) {
			if cluster.HasAll(r.shellOn(node, `systemctl() { echo "$@"; }; `+script), "restart kubelet") {
				r.must(node.Signal("kubelet", syscall.SIGTERM))
			}
		}
	}
	toFirstNode := fmt.Sprintf("s/%s/%s/", kubeadm.Endpoint, first.IP)
	// The lab runs kube-proxy as a service. This stands for kubeadm's.
	r.must(r.Apply(t.Context(), `{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: kube-system, name: kube-proxy}, spec: {selector: {matchLabels: {a: b}},
		template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {a: b}, containers: [{name: a, image: a}]}}}}`))
	r.shell(`kubectl get configmap -n kube-public cluster-info -o yaml | sed ` + toFirstNode + ` | kubectl replace -f -
		kubectl create configmap -n kube-system kube-proxy --from-literal kubeconfig.conf="$(kubectl get configmap -n kube-public cluster-info -o jsonpath={.data.kubeconfig})"
		kubectl get configmap -n kube-system kubeadm-config -o yaml | sed /controlPlaneEndpoint/d | kubectl replace -f -`)
	onEveryNode("sed -i " + toFirstNode + " /etc/kubernetes/*.conf; systemctl restart kubelet")
	for _, node := range lab.Nodes {
		r.shellOn(node, r.recipe(section, 1)) // With no endpoint in the configuration, that leaves the address out.
	}
	check := func(wanted bool, texts ...string) {
		t.Helper()
		cluster.Eventually(t, func() error {
			out, _ := first.Run(t.Context(), planeguard, "check", "--kubeconfig", "/etc/kubernetes/admin.conf") // The text says more than the exit code.
			err := cluster.Expect(cluster.HasAll(out, "Layout: kubeadm"), "%s", out)
			for _, text := range texts {
				err = errors.Join(err, cluster.Expect(cluster.HasAll(out, text) == wanted, "%q is in it: %t\n%s", text, !wanted, out))
			}
			return err
		})
	}
	check(true, "certificate on m1, m2, m3 lacks virtual IP "+kubeadm.Endpoint,
		"by /etc/kubernetes/admin.conf", "kube-public/cluster-info", "kube-system/kube-proxy", "kube-system/kubeadm-config")
	out, err := r.try("kubectl get nodes --server https://" + kubeadm.Endpoint + ":6443")
	require.ErrorContains(t, errors.Join(err, errors.New(out)), "x509")
	for _, node := range lab.Nodes {
		r.shellOn(node, "rm /etc/kubernetes/manifests/planeguard-vip.yaml")
	}
	cluster.Eventually(t, func() error {
		_, err := lab.NodeServing(kubeadm.Endpoint)
		return cluster.Expect(err != nil && cluster.HasAll(err.Error(), "[]"), "the address is still served")
	})

	onFirst := func(script string) { r.shellOn(first, script) }
	onFirst(r.recipe(section))
	for _, node := range lab.Nodes {
		r.shellOn(node, r.recipe(section, 1))
	}
	r.await("kubectl get pods -n kube-system -l planeguard.dev/vip -o name", "vip-m1", "vip-m2", "vip-m3")
	check(false, "lacks virtual IP", "not known")
	onFirst(r.recipe(section, 2))
	// Before 1.33, kubeadm gives a joining member's kubelet the endpoint, which here was the first node.
	second, third := lab.Nodes[1], lab.Nodes[2]
	serverOfKubelet := func(node *kubeadm.Node) string { return r.shellOn(node, "grep server: /etc/kubernetes/kubelet.conf") }
	for node, server := range map[*kubeadm.Node]string{second: first.IP, third: third.IP} {
		r.shellOn(node, fmt.Sprintf("sed -i 's#server: .*#server: https://%s:6443#' /etc/kubernetes/kubelet.conf", server))
	}
	out, _ = second.Run(t.Context(), planeguard, "check", "--kubeconfig", "/etc/kubernetes/admin.conf")
	require.Contains(t, out, "by /etc/kubernetes/kubelet.conf")
	onEveryNode(r.recipe(section, 3))
	require.Contains(t, serverOfKubelet(second), kubeadm.Endpoint)
	require.Contains(t, serverOfKubelet(third), third.IP)
	check(false, "lacks virtual IP", "at one node", "not known")
	cluster.Eventually(t, func() error {
		out, err := worker.Run(t.Context(), "ss", "-tnpH", "dst", kubeadm.Endpoint)
		return errors.Join(err, cluster.Expect(cluster.HasAll(out, "ESTAB", "kubelet"), "the worker's connections are %s", out))
	})
	require.Contains(t, r.shellOn(first, "kubectl get nodes"), "m4")
}
