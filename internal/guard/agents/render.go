package agents

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/member/protocol"
)

var daemonSetTemplate = bindata.MustDecode[appsv1.DaemonSet]("guard/agent.yaml")

// ClusterRules are the agent's own. With them it sees whether a node is being drained, and which pods are left on it.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{kube.Rule("", "nodes", "get"), kube.Rule("", "pods", "list")}
}

func namespacedMeta(guard config.Guard, name string) metav1.ObjectMeta {
	own := labels.Merge(guard.Labels, guard.AgentLabels())
	return metav1.ObjectMeta{Namespace: guard.Namespace, Name: name, Labels: own}
}

func clusterWideMeta(guard config.Guard) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: guard.WebhookName(), Labels: labels.Merge(guard.Labels, guard.AgentLabels())}
}

// render returns the agent's objects, but for its DaemonSet.
func render(guard config.Guard, orders Orders) Objects {
	name, reports := guard.AgentName(), guard.ReportsName()
	meta := func(name string) metav1.ObjectMeta { return namespacedMeta(guard, name) }
	evict, bind := kube.Rule("", "pods/eviction", "create"), kube.Rule("", "pods/binding", "create")
	evict.ResourceNames = slices.Concat([]string{protocol.CheckPod}, orders.Guards, orders.Placeholders)
	bind.ResourceNames = orders.Placeholders
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: guard.Namespace, Name: name}}
	objects := Objects{
		Config:  &corev1.ConfigMap{ObjectMeta: meta(name), Data: orders.Configs},
		Reports: &corev1.ConfigMap{ObjectMeta: meta(reports)},
		Account: &corev1.ServiceAccount{ObjectMeta: meta(name)},
		Role: &rbacv1.Role{ObjectMeta: meta(name), Rules: []rbacv1.PolicyRule{
			kube.NamedRule("", "configmaps", name, "watch"),
			kube.NamedRule("", "configmaps", reports, "watch", "patch"),
			kube.NamedRule("", "serviceaccounts", guard.AccountName(), "get"),
			kube.NamedRule("policy", "poddisruptionbudgets", guard.BudgetName(), "get", "update"),
			kube.Rule("", "pods", "get"), evict, bind,
		}},
		Binding: &rbacv1.RoleBinding{
			ObjectMeta: meta(name), Subjects: subjects,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		},
		ClusterRole: &rbacv1.ClusterRole{ObjectMeta: clusterWideMeta(guard), Rules: ClusterRules()},
		ClusterBinding: &rbacv1.ClusterRoleBinding{
			ObjectMeta: clusterWideMeta(guard), Subjects: subjects,
			RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: guard.WebhookName()},
		},
	}
	if slices.Contains(guard.Agent.EtcdCare, protocol.RemoveStaleMembers) {
		objects.ClusterRole.Rules = append(ClusterRules(), kube.Rule("", "nodes", "list"))
	}
	if orders.CABundle != nil {
		objects.Webhook = renderWebhook(guard, orders.CABundle, orders.Enforce)
	}
	return objects
}

// differingFrom returns the objects that have to be written, and nil for the others. It allows for what the API server
// and others add.
func (o Objects) differingFrom(existing Objects) Objects {
	return Objects{
		Config: unlessSame(o.Config, existing.Config, func(a, b *corev1.ConfigMap) bool {
			return maps.Equal(a.Data, b.Data)
		}),
		Reports: unlessSame(o.Reports, existing.Reports, nil),
		Account: unlessSame(o.Account, existing.Account, nil),
		Role: unlessSame(o.Role, existing.Role, func(a, b *rbacv1.Role) bool {
			return equality.Semantic.DeepEqual(a.Rules, b.Rules)
		}),
		Binding: unlessSame(o.Binding, existing.Binding, func(a, b *rbacv1.RoleBinding) bool {
			return slices.Equal(a.Subjects, b.Subjects)
		}),
		ClusterRole: unlessSame(o.ClusterRole, existing.ClusterRole, func(a, b *rbacv1.ClusterRole) bool {
			return equality.Semantic.DeepEqual(a.Rules, b.Rules)
		}),
		ClusterBinding: unlessSame(o.ClusterBinding, existing.ClusterBinding,
			func(a, b *rbacv1.ClusterRoleBinding) bool {
				return slices.Equal(a.Subjects, b.Subjects)
			}),
		DaemonSet: unlessSame(o.DaemonSet, existing.DaemonSet, func(a, b *appsv1.DaemonSet) bool {
			// Admission may rewrite the image. The template's annotation shows whether we have asked for another.
			spec := a.Spec.DeepCopy()
			spec.Template.Spec.Containers[0].Image = ""
			return equality.Semantic.DeepDerivative(spec, &b.Spec)
		}),
		Webhook: unlessSame(o.Webhook, existing.Webhook, sameWebhook),
	}
}

// unlessSame returns nil if the object exists as desired. With no function, any object that exists is the same.
func unlessSame[T any](desired, existing *T, same func(desired, existing *T) bool) *T {
	if desired != nil && existing != nil && (same == nil || same(desired, existing)) {
		return nil
	}
	return desired
}

func renderDaemonSet(guard config.Guard) *appsv1.DaemonSet {
	daemonSet, meta := daemonSetTemplate.DeepCopy(), namespacedMeta(guard, guard.AgentName())
	daemonSet.ObjectMeta = meta
	daemonSet.Spec.Selector = &metav1.LabelSelector{MatchLabels: guard.AgentLabels()}
	daemonSet.Spec.Template.Labels = meta.Labels
	pod := &daemonSet.Spec.Template.Spec
	pod.ServiceAccountName, pod.ImagePullSecrets = meta.Name, kube.References(guard.ImagePullSecrets)
	members := &corev1.NodeSelector{NodeSelectorTerms: kube.Map(guard.NodeSelectors, nodeSelectorTerm)}
	pod.Affinity = &corev1.Affinity{
		NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: members},
	}
	mounted := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: meta.Name}}
	configVolume := corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: mounted}}
	pod.Volumes = append(pod.Volumes, configVolume)

	container := &pod.Containers[0]
	container.Image = guard.Agent.Image
	kube.SetResources(container, guard.Agent.Resources.Requests, guard.Agent.Resources.Limits)
	container.LivenessProbe.HTTPGet.Port = intstr.FromInt32(guard.Agent.Port)
	container.StartupProbe.HTTPGet.Port = container.LivenessProbe.HTTPGet.Port
	container.Args = append(container.Args, fmt.Sprintf("--listen=%s:%d", config.AgentHost, guard.Agent.Port),
		"--namespace="+guard.Namespace, "--config-map="+meta.Name, "--reports-map="+guard.ReportsName(),
		"--guard="+guard.Name)
	if port := guard.Agent.FleetLockPort; port != 0 {
		container.Args = append(container.Args, fmt.Sprintf("--fleet-lock=%s:%d", config.AgentHost, port))
	}
	if endpoint := guard.Agent.EtcdEndpoint; endpoint != "" {
		container.Args = append(container.Args, "--etcd-endpoint="+endpoint)
	}
	if agent := guard.Agent; agent.EtcdCert != "" {
		mountCertificates(pod, agent.EtcdCA, agent.EtcdCert, agent.EtcdKey)
		addCare(pod, agent.EtcdCare)
	}
	// A field that we no longer set would otherwise look like one of the API server's defaults.
	digest := kube.Digest(kube.JSON(daemonSet.Spec))
	daemonSet.Spec.Template.Annotations = map[string]string{config.SpecAnnotation: digest}
	return daemonSet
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
