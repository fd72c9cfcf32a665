package check

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/planeguard/planeguard/internal/cli/manifests"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
	"github.com/planeguard/planeguard/internal/operator/guardset"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/guard"
)

const (
	podSecurityLabel = "pod-security.kubernetes.io/enforce"
)

// assessment is what the command has to say.
type assessment struct {
	snapshot
	layout  string
	members []*corev1.Node
	// operands has those that would be guarded, by node.
	operands map[string][]string
	// notes explain the settings. problems are what the PlaneGuard alone does not solve.
	notes, problems []string
	// guard is the entry to have in spec.guards, or nil if there should be none.
	guard *v1alpha1.Guard
}

func (a *assessment) note(format string, args ...any) {
	a.notes = append(a.notes, fmt.Sprintf(format, args...))
}

func (a *assessment) problem(format string, args ...any) {
	a.problems = append(a.problems, fmt.Sprintf(format, args...))
}

func assess(s snapshot) *assessment {
	a := &assessment{snapshot: s, operands: map[string][]string{}}
	a.assessServices()
	a.assessEndpoint()
	isOpenShift := func(node *corev1.Node) bool { return kube.ManagerOf(node) == kube.OpenShift }
	if slices.ContainsFunc(s.nodes, isOpenShift) {
		a.assessOpenShift()
		return a
	}
	a.dropDeletedNodes()
	a.choosePreset()
	config, _ := guardset.ConfigOf(*a.guard, "any-image", nil) // The operator reports a bad entry.
	selectors := config.MemberSelectors()
	a.members = kube.Filter(a.nodes, func(node *corev1.Node) bool { return kube.MatchesAny(selectors, node) })
	if len(a.members) == 0 {
		a.layout, a.guard = "no control-plane Nodes", nil
		a.problem("No Node has a control-plane role, as with k0s or a managed cluster, so nothing can be guarded. "+
			"If the control plane does run on Nodes, label them %s.", kube.ControlPlaneLabel)
		a.note("For virtual IPs and guests alone, install with planeguard manifests --any-node, or Helm's anyNode. " +
			"The operator otherwise stays Pending.")
		return a
	}
	a.findOperands(config)
	a.assessEtcd()
	a.assessSize()
	a.assessScheduling()
	a.relayReports()
	return a
}

// dropDeletedNodes leaves out what lingers of a Node after its deletion: its pods stay for about a minute.
func (a *assessment) dropDeletedNodes() {
	a.nodes = kube.Filter(a.nodes, func(node *corev1.Node) bool { return node.DeletionTimestamp == nil })
	hasNode := func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(a.nodes, func(node *corev1.Node) bool { return node.Name == pod.Spec.NodeName })
	}
	for _, pod := range a.podsOf(protocol.Etcd) {
		if !hasNode(pod) {
			a.note("Node %s has been deleted. If it is still one of etcd's voters, run planeguard etcd remove-member.",
				pod.Spec.NodeName)
		}
	}
	a.mirrorPods = kube.Filter(a.mirrorPods, hasNode)
}

// choosePreset starts from the entry that there is, so that no setting is lost.
func (a *assessment) choosePreset() {
	a.guard = &v1alpha1.Guard{Name: "control-plane"}
	if i := a.presetIndex(); i >= 0 {
		a.guard = a.planeGuard.Spec.Guards[i].DeepCopy()
	}
	builtBy := func(manager kube.Manager) bool {
		return slices.ContainsFunc(a.nodes, func(node *corev1.Node) bool {
			return kube.IsControlPlane(node) && kube.ManagerOf(node) == manager
		})
	}
	switch {
	case builtBy(kube.RKE2):
		a.layout, a.guard.Preset = "RKE2", v1alpha1.PresetRKE2
	case builtBy(kube.K3s):
		a.layout, a.guard.Preset = "k3s", v1alpha1.PresetK3s
	case len(a.podsOf(protocol.APIServer)) > 0:
		a.layout, a.guard.Preset = "kubeadm", v1alpha1.PresetKubeadm
	default:
		a.layout, a.guard.Preset = "not known, and without kubeadm's static pods", v1alpha1.PresetKubeadm
		a.note("The member agent will look for each operand at its usual port.")
	}
}

// presetIndex returns where the PlaneGuard has its first guard with a preset, or -1.
func (s snapshot) presetIndex() int {
	if s.planeGuard == nil {
		return -1
	}
	return slices.IndexFunc(s.planeGuard.Spec.Guards, func(g v1alpha1.Guard) bool { return g.Preset != "" })
}

func (s snapshot) podsOf(operand string) []*corev1.Pod {
	return kube.Filter(s.mirrorPods, func(pod *corev1.Pod) bool { return pod.Labels["component"] == operand })
}

func (a *assessment) isMember(node string) bool {
	return slices.ContainsFunc(a.members, func(member *corev1.Node) bool { return member.Name == node })
}

func (a *assessment) findOperands(config guard.Config) {
	for _, operand := range config.Operands {
		hosts := kube.Map(a.podsOf(operand.Name), func(pod *corev1.Pod) string { return pod.Spec.NodeName })
		for _, node := range a.members {
			byRole := kube.IsControlPlane(node) || !kube.HasEtcdRole(node)
			if operand.Name == protocol.Etcd {
				byRole = kube.HasEtcdRole(node)
			}
			if byRole || slices.Contains(hosts, node.Name) {
				a.operands[node.Name] = append(a.operands[node.Name], operand.Name)
			}
			if byRole && len(hosts) > 0 && !slices.Contains(hosts, node.Name) {
				a.problem("By its role, %s should run %s, and has no such pod. It is unhealthy until it has, "+
					"or loses that role.", node.Name, operand.Name)
			}
		}
		if outside := kube.Filter(hosts, func(node string) bool { return !a.isMember(node) }); len(outside) > 0 {
			a.problem("%s also runs on %s, which would not be guarded. Give each of those Nodes its role label, "+
				"or add it to nodeSelectors.", operand.Name, message.List(outside))
		}
	}
}

func (a *assessment) assessSize() {
	if len(a.members) == 1 {
		a.problem("There is one control-plane node, which gets no guard. Every drain of it is an outage.")
		return
	}
	hosts := map[string][]string{}
	for node, operands := range a.operands {
		for _, operand := range operands {
			hosts[operand] = append(hosts[operand], node)
		}
	}
	if nodes := hosts[protocol.Etcd]; len(nodes) == 1 || len(nodes) == 2 {
		a.problem("etcd needs every one of its voters, so drains of %s would be refused. It takes three to spare one.",
			message.List(nodes))
	}
	if nodes := hosts[protocol.APIServer]; len(nodes) == 1 {
		a.problem("%s runs the only API server, so its drain would be refused.", nodes[0])
	}
}

// assessScheduling finds what would keep the guards, the agents or the operator from running.
func (a *assessment) assessScheduling() {
	allCordoned := !slices.ContainsFunc(a.members, func(node *corev1.Node) bool { return !node.Spec.Unschedulable })
	if allCordoned {
		a.guard.AlwaysCordoned = true
		a.note("Every member is cordoned, so alwaysCordoned is set. Leave it out if that is only for now.")
	}
	var keys []string
	tolerations := manifests.Deployment().Spec.Template.Spec.Tolerations
	for _, node := range kube.Filter(a.members, func(node *corev1.Node) bool { return kube.IsControlPlane(node) }) {
		for _, taint := range node.Spec.Taints {
			tolerates := func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, false) }
			// Kubernetes sets and clears the taints of its own domain.
			isTemporary := strings.HasPrefix(taint.Key, "node.kubernetes.io/")
			blocks := taint.Effect == corev1.TaintEffectNoSchedule && !isTemporary
			if blocks && !slices.ContainsFunc(tolerations, tolerates) {
				keys = append(keys, taint.Key)
			}
		}
	}
	if a.guard.AlwaysCordoned {
		keys = append(keys, corev1.TaintNodeUnschedulable)
	}
	keys = kube.Filter(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool {
		return !slices.Contains(a.tolerated, key)
	})
	if len(keys) > 0 {
		a.problem("The operator cannot be scheduled on every member. Install it with: "+
			"planeguard manifests --tolerate %s", strings.Join(keys, ","))
	}
	a.assessOperatorLabel()
	if a.podSecurity != "" && a.podSecurity != "privileged" {
		a.problem("Pod Security would refuse the guards. Run: kubectl label --overwrite namespace %s %s=privileged",
			metav1.NamespaceSystem, podSecurityLabel)
	}
}

// assessOperatorLabel finds a control plane that has only the older role label, on which no replica is scheduled.
func (a *assessment) assessOperatorLabel() {
	has := func(label string) bool {
		isLabelled := func(node *corev1.Node) bool { return metav1.HasLabel(node.ObjectMeta, label) }
		return slices.ContainsFunc(a.nodes, isLabelled)
	}
	if has(kube.MasterLabel) && !has(kube.ControlPlaneLabel) {
		a.problem("The operator runs only on Nodes with the newer role label. Run: kubectl label nodes -l %s %s=",
			kube.MasterLabel, kube.ControlPlaneLabel)
	}
}
