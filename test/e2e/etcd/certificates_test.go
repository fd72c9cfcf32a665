//go:build full

package etcd

import (
	"testing"

	"github.com/planeguard/planeguard/test/internal/kubeadm"
)

func TestACertificateIsWarnedOfUntilItsRenewalIsComplete(t *testing.T) {
	const condition = "ControlPlaneGuardCertificatesLast"
	a, node := newAdmin(t), lab.Nodes[1]
	writer := a.startWriter()
	a.AwaitCondition(condition, yes)
	// An agent reads them every ten minutes, and when it starts.
	haveThemRead := func() {
		a.Run("delete", "pods", "-n", a.Namespace, "-l", "planeguard.dev/member-agent", "--field-selector", "spec.nodeName="+node.Name)
	}
	a.run(node, kubeadm.IssueTenDayCertificate)
	haveThemRead()
	a.AwaitCondition(condition, no, "CertificateExpiring", "On m2", "kube-apiserver", "kubeadm certs renew all")
	t.Log(a.run(node, asAdmin+a.recipe("certificates: See the time that is left", 0), "Warning: On m2", "9d", "etcd-peer", "kube-scheduler",
		"the certificate /etc/kubernetes/pki/apiserver.crt is valid only until"))

	a.run(node, "kubeadm certs renew all")
	haveThemRead()
	a.AwaitCondition(condition, no, "RestartNeeded", "On m2", "kube-apiserver, kube-controller-manager, kube-scheduler")
	a.AwaitCalm(3)
	a.run(node, asAdmin+"cd /run\n"+a.recipe("certificates: Renew them on kubeadm", 0)+"planeguard maintenance run m2 --reboot=false -- bash -eu renew-certificates.sh")
	a.AwaitCondition(condition, yes)
	a.AwaitCalm(3)
	writer.RequireNoneLost(servers()...)
}
