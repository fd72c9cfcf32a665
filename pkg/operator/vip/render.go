package vip

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

const (
	// templateAnnotation tells an agent's pod from an outdated one.
	templateAnnotation = "planeguard.dev/template-digest"
	// handoverAnnotation is on the pod of an agent that can hand its node over to a successor.
	handoverAnnotation = "planeguard.dev/hands-over"
)

const poolKind = "VirtualIPPool"

// render returns the pool's objects. configData is the content of the ConfigMap that the agents follow.
func render(config Config, p *pool, spec poolSpec, configData map[string]string, members []member) objects {
	name := p.objectName()
	meta := func(name string) metav1.ObjectMeta {
		meta := metav1.ObjectMeta{Namespace: p.agentNamespace(), Name: name}
		if meta.Labels = labels.Merge(config.Labels, labels.Set{Label: p.agentName()}); p.hostedIn != "" {
			meta.Labels[tenantLabel] = p.Namespace
			return meta
		}
		meta.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: poolKind, Name: p.Name, UID: p.UID,
			Controller: new(true),
		}}
		return meta
	}
	// The agents write the reports. These keys only say whose may stay.
	reporters := map[string]string{}
	daemonSet := renderDaemonSet(config, p, spec, meta(name))
	for _, m := range members {
		reporters[m.name] = ""
	}
	paceRollout(&daemonSet.Spec, members)
	return objects{
		configMap:  &corev1.ConfigMap{ObjectMeta: meta(name), Data: configData},
		reportsMap: &corev1.ConfigMap{ObjectMeta: meta(p.reportsName()), Data: reporters},
		account:    &corev1.ServiceAccount{ObjectMeta: meta(name)},
		role: &rbacv1.Role{ObjectMeta: meta(name), Rules: []rbacv1.PolicyRule{
			kube.NamedRule("", "configmaps", name, "watch"),
			kube.NamedRule("", "configmaps", p.reportsName(), "patch"),
		}},
		binding: &rbacv1.RoleBinding{
			ObjectMeta: meta(name),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: p.agentNamespace(), Name: name}},
		},
		daemonSet: daemonSet,
	}
}

// paceRollout has one agent replaced at a time, without counting those whose new pod cannot become Ready.
func paceRollout(spec *appsv1.DaemonSetSpec, members []member) {
	// That is so on a dead node, and on one that lacks the network. In case the agent is to blame, two others must run.
	stuck := kube.Filter(members, func(m member) bool {
		others := kube.Filter(members, func(other member) bool { return other.name != m.name && other.running() })
		return m.selected && m.agent != nil && !kube.IsPodReady(m.agent) &&
			(!m.nodeReady || m.report.Unconnected && len(others) > 1)
	})
	cannotHandOver := func(m member) bool { return m.agent != nil && m.agent.Annotations[handoverAnnotation] == "" }
	update := spec.UpdateStrategy.RollingUpdate
	if slices.ContainsFunc(members, cannotHandOver) { // It is of an earlier release, and has to stop first.
		update.MaxSurge.IntVal, update.MaxUnavailable.IntVal, spec.MinReadySeconds = 0, int32(1+len(stuck)), 5
		return
	}
	// Kubernetes counts a node against the surge only while it has both pods.
	update.MaxSurge.IntVal += int32(len(kube.Filter(stuck, func(m member) bool { return m.oldAgent != nil })))
}

func renderDaemonSet(config Config, p *pool, spec poolSpec, meta metav1.ObjectMeta) *appsv1.DaemonSet {
	volume := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: meta.Name}}
	pod := protocol.AgentPod(config.Image, corev1.VolumeSource{ConfigMap: volume},
		"--namespace="+meta.Namespace, "--config-map="+meta.Name, "--reports-map="+p.reportsName())
	container := &pod.Containers[0]
	if spec.StaticPod != "" {
		container.Args = append(container.Args, "--reports-for="+spec.StaticPod)
		container.SecurityContext.Capabilities.Add = nil
		container.Resources.Requests[corev1.ResourceCPU] = resource.MustParse("5m")
	} else {
		hostIP := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}
		container.Env = append(container.Env, corev1.EnvVar{Name: "NODE_IP", ValueFrom: hostIP})
		container.Args = append(container.Args, "--node-ip=$(NODE_IP)")
	}
	resources := *cmp.Or(spec.Resources.DeepCopy(), &v1alpha1.Resources{})
	// A tenant's quota does not reach the operator's namespace, so its agents must not be able to displace other pods.
	// A limit on storage would be a request too.
	if p.hostedIn != "" {
		pod.PriorityClassName, resources.Requests = "", nil
		delete(resources.Limits, corev1.ResourceEphemeralStorage)
	}
	kube.SetResources(container, resources.Requests, resources.Limits)
	pod.ServiceAccountName, pod.ImagePullSecrets = meta.Name, kube.References(config.ImagePullSecrets)
	pod.NodeSelector, pod.Tolerations = spec.NodeSelector, spec.Tolerations

	daemonSet := bindata.MustDecode[appsv1.DaemonSet]("vip/daemonset.yaml")
	daemonSet.ObjectMeta = meta
	daemonSet.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{Label: p.agentName()}}
	daemonSet.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels}, Spec: pod}
	digest := kube.Digest(kube.JSON(daemonSet.Spec.Template))
	daemonSet.Spec.Template.Annotations = map[string]string{templateAnnotation: digest, handoverAnnotation: "true"}
	return daemonSet
}
