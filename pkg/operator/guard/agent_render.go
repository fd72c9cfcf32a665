package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

var daemonSetTemplate = bindata.MustDecode[appsv1.DaemonSet]("guard/agent.yaml")

const (
	// agentContainer is the one container of a guard pod that probes the agent.
	agentContainer = "member"
	agentHost      = "127.0.0.1"
	// hostMount is where the agent finds the host's folders.
	hostMount = "/host"
)

// agentObjects are what the member agent consists of. In a snapshot, one that does not exist is nil.
type agentObjects struct {
	config, reports *corev1.ConfigMap
	account         *corev1.ServiceAccount
	role            *rbacv1.Role
	binding         *rbacv1.RoleBinding
	daemonSet       *appsv1.DaemonSet
	webhook         *webhookConfiguration
}

func agentMeta(config Config, name string) metav1.ObjectMeta {
	own := labels.Merge(config.Labels, config.agentLabels())
	return metav1.ObjectMeta{Namespace: config.Namespace, Name: name, Labels: own}
}

// renderAgent returns the agent's objects, but for its DaemonSet and webhook. configs has the encoded protocol.Config
// of each node, and guards has the name of each guard pod.
func renderAgent(config Config, configs map[string]string, guards []string) agentObjects {
	name, reports := config.agentName(), config.reportsName()
	meta := func(name string) metav1.ObjectMeta { return agentMeta(config, name) }
	readGuards := kube.Rule("", "pods", "get")
	readGuards.ResourceNames = guards
	useBudget := kube.NamedRule("policy", "poddisruptionbudgets", config.BudgetName(), "get")
	if config.Agent.FleetLockPort != 0 {
		useBudget.Verbs = append(useBudget.Verbs, "update")
	}
	return agentObjects{
		config:  &corev1.ConfigMap{ObjectMeta: meta(name), Data: configs},
		reports: &corev1.ConfigMap{ObjectMeta: meta(reports)},
		account: &corev1.ServiceAccount{ObjectMeta: meta(name)},
		role: &rbacv1.Role{ObjectMeta: meta(name), Rules: []rbacv1.PolicyRule{
			kube.NamedRule("", "configmaps", name, "watch"),
			kube.NamedRule("", "configmaps", reports, "watch", "patch"),
			kube.NamedRule("", "pods/eviction", protocol.CheckPod, "create"),
			readGuards, useBudget,
		}},
		binding: &rbacv1.RoleBinding{
			ObjectMeta: meta(name),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: config.Namespace, Name: name}},
		},
	}
}

// differingFrom returns the objects that have to be written, and nil for the others. It allows for what the API server
// and others add.
func (desired agentObjects) differingFrom(existing agentObjects) agentObjects {
	return agentObjects{
		config: unlessSame(desired.config, existing.config, func(a, b *corev1.ConfigMap) bool {
			return maps.Equal(a.Data, b.Data)
		}),
		reports: unlessSame(desired.reports, existing.reports, nil),
		account: unlessSame(desired.account, existing.account, nil),
		role: unlessSame(desired.role, existing.role, func(a, b *rbacv1.Role) bool {
			return equality.Semantic.DeepEqual(a.Rules, b.Rules)
		}),
		binding: unlessSame(desired.binding, existing.binding, func(a, b *rbacv1.RoleBinding) bool {
			return slices.Equal(a.Subjects, b.Subjects)
		}),
		daemonSet: unlessSame(desired.daemonSet, existing.daemonSet, func(a, b *appsv1.DaemonSet) bool {
			// Admission may rewrite the image. The template's annotation shows whether we have asked for another.
			spec := a.Spec.DeepCopy()
			spec.Template.Spec.Containers[0].Image = ""
			return equality.Semantic.DeepDerivative(spec, &b.Spec)
		}),
		webhook: unlessSame(desired.webhook, existing.webhook, sameWebhook),
	}
}

// unlessSame returns nil if the object exists as desired. Otherwise it returns the desired one, which can then replace
// only the version that was compared. With no function, any object that exists is the same.
func unlessSame[T object](desired, existing T, same func(desired, existing T) bool) (none T) {
	if existing == none || desired == none {
		return desired
	}
	if same == nil || same(desired, existing) {
		return none
	}
	replacement, _ := desired.DeepCopyObject().(T)
	replacement.SetResourceVersion(existing.GetResourceVersion())
	return replacement
}

func renderDaemonSet(config Config) *appsv1.DaemonSet {
	daemonSet, meta := daemonSetTemplate.DeepCopy(), agentMeta(config, config.agentName())
	daemonSet.ObjectMeta = meta
	daemonSet.Spec.Selector = &metav1.LabelSelector{MatchLabels: config.agentLabels()}
	daemonSet.Spec.Template.Labels = meta.Labels
	pod := &daemonSet.Spec.Template.Spec
	pod.ServiceAccountName, pod.ImagePullSecrets = meta.Name, kube.References(config.ImagePullSecrets)
	members := &corev1.NodeSelector{NodeSelectorTerms: kube.Map(config.NodeSelectors, nodeSelectorTerm)}
	pod.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: members},
	}
	mounted := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: meta.Name}}
	configVolume := corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: mounted}}
	pod.Volumes = append(pod.Volumes, configVolume)

	container := &pod.Containers[0]
	container.Image = config.Agent.Image
	container.LivenessProbe.HTTPGet.Port = intstr.FromInt32(config.Agent.Port)
	container.StartupProbe.HTTPGet.Port = container.LivenessProbe.HTTPGet.Port
	container.Args = append(container.Args, fmt.Sprintf("--listen=%s:%d", agentHost, config.Agent.Port),
		"--namespace="+config.Namespace, "--config-map="+meta.Name, "--reports-map="+config.reportsName(),
		"--guard="+config.Name)
	if port := config.Agent.FleetLockPort; port != 0 {
		container.Args = append(container.Args, fmt.Sprintf("--fleet-lock=%s:%d", agentHost, port))
	}
	etcd := config.Agent.Etcd
	if etcd.Endpoint != "" {
		container.Args = append(container.Args, "--etcd-endpoint="+etcd.Endpoint)
	}
	if etcd.hasCertificates() {
		mountCertificates(pod, etcd.HostCertificates)
	}
	// A field that we no longer set would otherwise look like one of the API server's defaults.
	daemonSet.Spec.Template.Annotations = map[string]string{specAnnotation: kube.Digest(kube.JSON(daemonSet.Spec))}
	return daemonSet
}

// mountCertificates mounts folders, because a mounted file would not follow its renewal.
func mountCertificates(pod *corev1.PodSpec, files HostCertificates) {
	container := &pod.Containers[0]
	container.Args = append(container.Args,
		"--etcd-ca="+hostMount+files.CA, "--etcd-cert="+hostMount+files.Cert, "--etcd-key="+hostMount+files.Key)
	// The key may belong to root or to etcd's own user, and only its owner may read it.
	pod.SecurityContext.RunAsNonRoot, pod.SecurityContext.RunAsUser = new(false), new(int64(0))
	container.SecurityContext.Capabilities.Add = []corev1.Capability{"DAC_OVERRIDE"}
	folders := slices.Sorted(slices.Values(kube.Map([]string{files.CA, files.Cert, files.Key}, hostFolder)))
	var outer string
	for _, folder := range folders {
		if outer != "" && strings.HasPrefix(folder+"/", outer+"/") {
			continue
		}
		outer = folder
		name := fmt.Sprint("etcd-", len(pod.Volumes))
		// A member that runs no etcd may lack the folder, and needs its agent all the same.
		source := &corev1.HostPathVolumeSource{Path: folder, Type: new(corev1.HostPathDirectoryOrCreate)}
		volume := corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: source}}
		pod.Volumes = append(pod.Volumes, volume)
		container.VolumeMounts = append(container.VolumeMounts,
			corev1.VolumeMount{Name: name, MountPath: hostMount + folder, ReadOnly: true})
	}
}

var nodeSelectorOperators = map[selection.Operator]corev1.NodeSelectorOperator{
	selection.In: corev1.NodeSelectorOpIn, selection.Equals: corev1.NodeSelectorOpIn,
	selection.DoubleEquals: corev1.NodeSelectorOpIn,
	selection.NotIn:        corev1.NodeSelectorOpNotIn, selection.NotEquals: corev1.NodeSelectorOpNotIn,
	selection.Exists: corev1.NodeSelectorOpExists, selection.DoesNotExist: corev1.NodeSelectorOpDoesNotExist,
	selection.GreaterThan: corev1.NodeSelectorOpGt, selection.LessThan: corev1.NodeSelectorOpLt,
}

func nodeSelectorTerm(selector labels.Selector) corev1.NodeSelectorTerm {
	requirements, _ := selector.Requirements()
	expressions := kube.Map(requirements, func(r labels.Requirement) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{
			Key: r.Key(), Operator: nodeSelectorOperators[r.Operator()], Values: r.Values().List(),
		}
	})
	return corev1.NodeSelectorTerm{MatchExpressions: expressions}
}

// renderAgentGuard returns the guard that probes the agent, in place of each operand.
func renderAgentGuard(config Config, node *corev1.Node) *corev1.Pod {
	config.Operands = []Operand{{Name: agentContainer, Probe: Probe{Host: Loopback}}}
	agent := target{Scheme: corev1.URISchemeHTTPS, Host: agentHost, Port: config.Agent.Port, Path: protocol.HealthPath}
	return renderPod(config.withDefaults(), node, map[string]target{agentContainer: agent})
}

// probesAgent reports whether the guard was made by renderAgentGuard. The guard may be nil.
func probesAgent(guard *corev1.Pod) bool {
	return recordedTargets(guard)[agentContainer].Host == agentHost
}
