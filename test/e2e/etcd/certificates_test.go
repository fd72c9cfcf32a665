//go:build full

package etcd

import (
	"testing"
)

// shortLived has kubeadm issue the API server's certificate for ten days.
const shortLived = `cat >/var/lib/ten-days.yaml <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $(kubeadm version -o short)
certificateValidityPeriod: 240h
END
kubeadm certs renew apiserver --config /var/lib/ten-days.yaml`

func TestACertificateIsWarnedOfUntilItsRenewalIsComplete(t *testing.T) {
	const condition = "ControlPlaneGuardCertificatesLast"
	a, node := newAdmin(t), lab.Nodes[1]
	writer := a.startWriter()
	a.AwaitCondition(condition, yes)
	// An agent reads them every ten minutes, and when it starts.
	haveThemRead := func() {
		a.Run("delete", "pods", "-n", a.Namespace, "-l", "planeguard.dev/member-agent", "--field-selector", "spec.nodeName="+node.Name)
	}
	a.run(node, shortLived)
	haveThemRead()
	a.AwaitCondition(condition, no, "CertificateExpiring", "On m2", "kube-apiserver", "kubeadm certs renew all")
	t.Log(a.run(node, asAdmin+a.recipe("certificates: See the time that is left", 0), "Warning: On m2", "9d", "etcd-peer", "kube-scheduler",
		"the certificate /etc/kubernetes/pki/apiserver.crt is valid only until"))

	a.run(node, "kubeadm certs renew all")
	haveThemRead()
	a.AwaitCondition(condition, no, "RestartNeeded", "On m2", "kube-apiserver, kube-controller-manager, kube-scheduler")
	a.AwaitCalm(3)
	a.run(node, a.recipe("certificates: Renew them on kubeadm", 0))
	a.AwaitCondition(condition, yes)
	a.AwaitCalm(3)
	writer.RequireNoneLost(servers()...)
}
