package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func stockKubeadm() (s snapshot) {
	for i := 1; i <= 3; i++ {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i), Labels: map[string]string{kube.ControlPlaneLabel: ""}}}
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", i)}}
		node.Spec.Taints = []corev1.Taint{{Key: kube.ControlPlaneLabel, Effect: corev1.TaintEffectNoSchedule}}
		s.nodes = append(s.nodes, node)
		for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
			container := corev1.Container{Image: "example.com/" + name + ":3.6.4-0", Command: []string{name, "--listen-metrics-urls=http://127.0.0.1:2381"}}
			s.mirrorPods = append(s.mirrorPods, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"component": name}},
				Spec:       corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{container}},
			})
		}
	}
	return s
}

// useEtcdAt takes the static pods of etcd away.
func (s *snapshot) useEtcdAt(servers string) {
	s.mirrorPods = kube.Filter(s.mirrorPods, func(pod *corev1.Pod) bool { return pod.Labels["component"] != "etcd" })
	for _, pod := range s.podsOf("kube-apiserver") {
		pod.Spec.Containers[0].Args = []string{"--etcd-servers", servers, "--etcd-cafile=/etc/ssl/etcd/ssl/ca.pem",
			"--etcd-certfile=/etc/ssl/etcd/ssl/node-" + pod.Spec.NodeName + ".pem", "--etcd-keyfile=/etc/ssl/etcd/ssl/node-" + pod.Spec.NodeName + "-key.pem"}
	}
}

func (s *snapshot) eachNode(change func(*corev1.Node)) {
	for _, node := range s.nodes {
		change(node)
	}
}

func TestAdviceForEachLayout(t *testing.T) {
	const (
		stock    = `{name: control-plane, preset: Kubeadm}`
		onHosts  = "https://192.0.2.1:2379,https://192.0.2.2:2379,https://192.0.2.3:2379"
		own      = `{name: control-plane, preset: Kubeadm, etcd: {hostCertificates: {ca: /a/ca, cert: /a/cert, key: /a/key}}}`
		external = `{name: control-plane, preset: Kubeadm, etcd: {external: true}}`
		kubeadms = `{name: control-plane, preset: Kubeadm, etcd: {hostCertificates: {ca: /etc/kubernetes/pki/etcd/ca.crt,
		  cert: /etc/kubernetes/pki/etcd/healthcheck-client.crt, key: /etc/kubernetes/pki/etcd/healthcheck-client.key}}}`
		kubesprays = `{name: control-plane, preset: Kubeadm, etcd: {endpoint: "https://$(NODE_IP):2379", hostCertificates: {ca: /etc/ssl/etcd/ssl/ca.pem,
		  cert: "/etc/ssl/etcd/ssl/node-$(NODE).pem", key: "/etc/ssl/etcd/ssl/node-$(NODE)-key.pem"}}}`
	)
	// install returns the status of a guard whose agents all run, and find no etcd.
	install := func(s *snapshot, entry string) *v1alpha1.GuardStatus {
		s.planeGuard = &v1alpha1.PlaneGuard{}
		s.planeGuard.Spec.Guards = parseGuards(t, entry)
		status := v1alpha1.GuardStatus{Name: "control-plane", Unverified: "no etcd", BlockedBy: "no etcd"}
		for _, node := range s.nodes {
			status.Members = append(status.Members, v1alpha1.MemberStatus{Node: node.Name})
			status.Operands = append(status.Operands, v1alpha1.OperandStatus{Node: node.Name, Name: "kube-apiserver", Healthy: new(true)})
		}
		s.planeGuard.Status.Guards = []v1alpha1.GuardStatus{status}
		return &s.planeGuard.Status.Guards[0]
	}
	seeing := v1alpha1.GuardStatus{Name: "control-plane", Etcd: &v1alpha1.EtcdStatus{}}
	for name, c := range map[string]struct {
		change         func(*snapshot)
		guard, problem string
	}{
		"stock kubeadm":             {func(*snapshot) {}, stock, ""},
		"etcd 3.5":                  {func(s *snapshot) { s.mirrorPods[0].Spec.Containers[0].Image = "example.com/etcd:3.5.21-0" }, stock, ""},
		"etcd with no metrics port": {func(s *snapshot) { s.mirrorPods[0].Spec.Containers[0].Command = nil }, kubeadms, ""},
		"a metrics port that the agents cannot read": {func(s *snapshot) { install(s, stock) }, kubeadms, ""},
		"kubespray": {func(s *snapshot) { s.useEtcdAt(onHosts) }, kubesprays, ""},
		"kubespray with etcd's role": {
			func(s *snapshot) {
				s.useEtcdAt(onHosts)
				s.eachNode(func(n *corev1.Node) { n.Labels[kube.EtcdLabel] = "true" })
			}, kubesprays, "",
		},
		"kubespray with a guard that misses etcd": {func(s *snapshot) { s.useEtcdAt(onHosts); install(s, stock) }, kubesprays, ""},
		"kubespray with a member that has no agent": {
			func(s *snapshot) {
				s.useEtcdAt(onHosts)
				status := install(s, stock)
				status.Operands[0].Healthy = nil
			}, kubesprays, "reports: no etcd",
		},
		"kubespray with advice that has not helped": {func(s *snapshot) { s.useEtcdAt(onHosts); install(s, kubesprays) }, kubesprays, "reports: no etcd"},
		"kubespray with a metrics port":             {func(s *snapshot) { s.useEtcdAt(onHosts); *install(s, stock) = seeing }, stock, ""},
		"kubespray called external": {
			func(s *snapshot) { s.useEtcdAt(onHosts); *install(s, external) = v1alpha1.GuardStatus{} }, external, "Remove that field",
		},
		"API servers with different certificates": {
			func(s *snapshot) {
				s.useEtcdAt(onHosts)
				s.mirrorPods[0].Spec.Containers[0].Args[2] = "--etcd-cafile=/other"
			},
			`{name: control-plane, preset: Kubeadm, etcd: {endpoint: "https://$(NODE_IP):2379"}}`, "Set etcd.hostCertificates yourself",
		},
		"the same, with certificates set": {
			func(s *snapshot) {
				s.useEtcdAt(onHosts)
				s.mirrorPods[0].Spec.Containers[0].Args[2] = "--etcd-cafile=/other"
				*install(s, own) = v1alpha1.GuardStatus{}
			}, own, "",
		},
		"certificates that lack their endpoint": {
			func(s *snapshot) { s.useEtcdAt(onHosts); install(s, own) }, strings.Replace(own, "etcd: {", `etcd: {endpoint: "https://$(NODE_IP):2379", `, 1), "",
		},
		"a name that the agents do without": {func(s *snapshot) { s.useEtcdAt("https://etcd.example.com:2379"); *install(s, stock) = seeing }, stock, ""},
		"etcd's role on an unknown layout": {
			func(s *snapshot) {
				s.mirrorPods = nil
				s.eachNode(func(n *corev1.Node) { n.Labels[kube.EtcdLabel] = "true" })
				install(s, stock)
			}, stock, "reports: no etcd",
		},
		"a Node that was just deleted": {func(s *snapshot) {
			s.mirrorPods = append(s.mirrorPods, s.mirrorPods[0].DeepCopy())
			s.mirrorPods[12].Spec.NodeName = "m4"
		}, stock, ""},
		"etcd on other machines":      {func(s *snapshot) { s.useEtcdAt("https://203.0.113.1:2379") }, external, ""},
		"etcd behind a name":          {func(s *snapshot) { s.useEtcdAt("https://etcd.example.com:2379") }, stock, "Where etcd runs cannot be seen"},
		"etcd on a node with no role": {func(s *snapshot) { s.nodes[2].Labels = nil }, stock, "etcd also runs on m3"},
		"a host's etcd on a worker": {
			func(s *snapshot) { s.nodes[2].Labels = nil; s.useEtcdAt("https://192.0.2.3:2379") }, stock, "Label each of those Nodes node-role.kubernetes.io/etcd",
		},
		"RKE2": {
			func(s *snapshot) {
				s.eachNode(func(n *corev1.Node) {
					n.Status.NodeInfo.KubeletVersion = "v1.34.1+rke2r1"
					n.Spec.Taints = []corev1.Taint{{Key: "CriticalAddonsOnly", Value: "true", Effect: corev1.TaintEffectNoExecute}}
				})
			}, `{name: control-plane, preset: RKE2}`, "",
		},
		"k3s on a database": {
			func(s *snapshot) {
				s.mirrorPods = nil
				s.eachNode(func(n *corev1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.34.1+k3s1" })
			}, `{name: control-plane, preset: K3s, etcd: {external: true}}`, "",
		},
		"always cordoned": {
			func(s *snapshot) { s.eachNode(func(n *corev1.Node) { n.Spec.Unschedulable = true }) },
			`{name: control-plane, preset: Kubeadm, alwaysCordoned: true}`, "--tolerate node.kubernetes.io/unschedulable",
		},
		"a taint of one's own": {func(s *snapshot) { s.nodes[0].Spec.Taints[0].Key = "dedicated" }, stock, "--tolerate dedicated"},
		"one that the operator tolerates": {
			func(s *snapshot) { s.nodes[0].Spec.Taints[0].Key, s.tolerated = "dedicated", []string{"dedicated"} }, stock, "",
		},
		"two members":                         {func(s *snapshot) { s.nodes, s.mirrorPods = s.nodes[:2], s.mirrorPods[:8] }, stock, "drains of m1, m2 would be refused"},
		"Pod Security":                        {func(s *snapshot) { s.podSecurity = "baseline" }, stock, "enforce=privileged"},
		"a managed cluster":                   {func(s *snapshot) { s.eachNode(func(n *corev1.Node) { n.Labels = nil }) }, "", "nothing can be guarded"},
		"OpenShift":                           {func(s *snapshot) { s.nodes[0].Labels[kube.OpenShiftLabel] = "rhcos" }, "", ""},
		"OpenShift with a preset":             {onOpenShift(v1alpha1.Guard{Name: "a", Preset: "Kubeadm"}), "", "Guard a has a preset"},
		"OpenShift with a second budget":      {onOpenShift(v1alpha1.Guard{Name: "a", Namespace: "openshift-etcd"}), "", "beside OpenShift's own in openshift-etcd"},
		"OpenShift with a guard of one's own": {onOpenShift(v1alpha1.Guard{Name: "a", Namespace: "mine"}), "", ""},
		"only the older role label": {
			func(s *snapshot) {
				s.eachNode(func(n *corev1.Node) { n.Labels = map[string]string{"node-role.kubernetes.io/master": ""} })
			},
			stock, "kubectl label nodes -l node-role.kubernetes.io/master node-role.kubernetes.io/control-plane=",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := stockKubeadm()
			c.change(&s)
			found := assess(s)
			require.Contains(t, strings.Join(found.problems, "\n"), c.problem)
			require.Equal(t, c.problem == "", len(found.problems) == 0, found.problems)

			want := parseGuards(t, c.guard)
			require.ElementsMatch(t, want, printed(t, found).Guards)
			for _, entry := range want {
				_, errs := guardset.ConfigOf(entry, "image", nil)
				require.Empty(t, errs)
			}
		})
	}
}

func TestCertificatesThatAreSetAreNotAskedFor(t *testing.T) {
	s := stockKubeadm()
	s.planeGuard = &v1alpha1.PlaneGuard{}
	s.planeGuard.Spec.Guards = parseGuards(t, `{name: a, preset: Kubeadm, etcd: {hostCertificates: {ca: /a/b, cert: /a/c, key: /a/d}}}`)
	require.Empty(t, assess(s).notes)
}

func parseGuards(t *testing.T, text string) (guards []v1alpha1.Guard) {
	require.NoError(t, yaml.UnmarshalStrict([]byte("["+strings.ReplaceAll(text, "\t", "")+"]"), &guards))
	return guards
}

func onOpenShift(entry v1alpha1.Guard) func(*snapshot) {
	return func(s *snapshot) {
		s.nodes[0].Labels[kube.OpenShiftLabel] = "rhcos"
		s.planeGuard = &v1alpha1.PlaneGuard{Spec: v1alpha1.PlaneGuardSpec{Guards: []v1alpha1.Guard{entry}}}
	}
}

func printed(t *testing.T, found *assessment) v1alpha1.PlaneGuardSpec {
	var out strings.Builder
	require.NoError(t, found.print(&out))
	var planeGuard v1alpha1.PlaneGuard
	require.NoError(t, yaml.UnmarshalStrict([]byte(out.String()), &planeGuard), out.String())
	return planeGuard.Spec
}

func TestExistingSpecIsKeptAndItsTextStaysAComment(t *testing.T) {
	s := stockKubeadm()
	s.useEtcdAt("https://203.0.113.1:2379")
	s.planeGuard = &v1alpha1.PlaneGuard{}
	s.planeGuard.Spec.ExcludedVirtualRouterIDs = []v1alpha1.RouterID{51}
	s.planeGuard.Spec.Guards = []v1alpha1.Guard{
		{Name: "other"}, {Name: "mine", Preset: "Kubeadm", ExpectedMembers: 3, Etcd: &v1alpha1.Etcd{Endpoint: "http://127.0.0.1:9"}},
	}
	s.planeGuard.Status.Guards = []v1alpha1.GuardStatus{{Name: "mine", Unverified: "blind\rbogus: 1\nbogus: 2\u2028bogus: 3"}}
	found := assess(s)
	require.Equal(t, s.planeGuard.Spec, printed(t, found))
	require.Contains(t, found.problems[0], "Guard mine reports: blind")
}
