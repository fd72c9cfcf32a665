package guard

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/planeguard/planeguard/bindata"
	"github.com/planeguard/planeguard/internal/kube"
)

var (
	podTemplate     = bindata.MustDecode[corev1.Pod]("guard/pod.yaml")
	budgetTemplate  = bindata.MustDecode[policyv1.PodDisruptionBudget]("guard/budget.yaml")
	accountTemplate = bindata.MustDecode[corev1.ServiceAccount]("guard/serviceaccount.yaml")
)

// renderPod returns the guard for a node, with a container for each operand in targets. It lacks budgetLabel.
func renderPod(config Config, node *corev1.Node, targets map[string]target) *corev1.Pod {
	pod := podTemplate.DeepCopy()
	pod.Name, pod.Namespace, pod.Labels = config.PodName(node.Name), config.Namespace, config.ownLabels()
	if config.OwnedByNode {
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)},
		}
	}
	spec := &pod.Spec
	spec.NodeName, spec.ServiceAccountName, spec.HostNetwork = node.Name, config.accountName(), config.HostNetwork
	if !config.HostNetwork {
		// The kubelet would cut a long pod name to a hostname that is no longer unique.
		spec.Hostname = "guard-" + kube.Digest(pod.Namespace+"/"+pod.Name)
	}
	if config.UserNamespace {
		spec.HostUsers = new(false)
	}
	spec.ImagePullSecrets, spec.Containers = kube.References(config.ImagePullSecrets), nil
	var hostKinds []Host
	for _, operand := range config.Operands {
		if target, covered := targets[operand.Name]; covered {
			spec.Containers = append(spec.Containers, renderContainer(config, operand, target))
			hostKinds = append(hostKinds, operand.Probe.Host)
		}
	}
	if config.DropIn {
		renderAsLibraryGo(pod)
	}

	// Image and addresses stay out of the digest: the first can change in place, the second is no config change.
	chosen := kube.JSON(pod.OwnerReferences) + kube.JSON(spec) + kube.JSON(hostKinds)
	pod.Annotations[specAnnotation] = kube.Digest(chosen)
	pod.Annotations[imageAnnotation] = config.Image
	pod.Annotations[probesAnnotation] = kube.JSON(targets)
	for i := range spec.Containers {
		container := &spec.Containers[i]
		container.Image = config.Image
		container.ReadinessProbe.HTTPGet.Host = targets[container.Name].Host
	}
	return pod
}

func renderContainer(config Config, operand Operand, target target) corev1.Container {
	container := *podTemplate.Spec.Containers[0].DeepCopy()
	container.Name, container.Command = operand.Name, slices.Clone(config.Command)
	get := &corev1.HTTPGetAction{Scheme: target.Scheme, Port: intstr.FromInt32(target.Port), Path: target.Path}
	container.ReadinessProbe = &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: get},
		PeriodSeconds:    operand.Probe.PeriodSeconds,
		TimeoutSeconds:   operand.Probe.TimeoutSeconds,
		FailureThreshold: operand.Probe.FailureThreshold,
		SuccessThreshold: operand.Probe.SuccessThreshold,
	}
	return container
}

// renderBudget returns the desired budget on top of the existing one, which may be nil.
func renderBudget(
	config Config, existing *policyv1.PodDisruptionBudget, minAvailable int32, annotations map[string]string,
) *policyv1.PodDisruptionBudget {
	budget := cmp.Or(existing, budgetTemplate).DeepCopy()
	renderMeta(config, &budget.ObjectMeta, config.BudgetName(), annotations)
	policy := config.budgetPolicy()
	if minAvailable == 0 {
		// IfHealthyBudget never releases an unready pod from a budget of zero.
		policy = policyv1.AlwaysAllow
	}
	unset := budget.Spec.UnhealthyPodEvictionPolicy == nil
	budget.Spec = policyv1.PodDisruptionBudgetSpec{
		MinAvailable:               new(intstr.FromInt32(minAvailable)),
		Selector:                   &metav1.LabelSelector{MatchLabels: config.budgetLabels()},
		UnhealthyPodEvictionPolicy: &policy,
	}
	if config.DropIn && unset && policy == policyv1.IfHealthyBudget { // It means the same.
		budget.Spec.UnhealthyPodEvictionPolicy = nil
	}
	return budget
}

// renderAccount returns the desired service account on top of the existing one, which may be nil.
func renderAccount(
	config Config, existing *corev1.ServiceAccount, annotations map[string]string,
) *corev1.ServiceAccount {
	account := cmp.Or(existing, accountTemplate).DeepCopy()
	renderMeta(config, &account.ObjectMeta, config.accountName(), annotations)
	if config.DropIn {
		account.Labels = labels.Merge(account.Labels, config.budgetLabels())
	}
	account.AutomountServiceAccountToken = new(*accountTemplate.AutomountServiceAccountToken)
	return account
}

// renderMeta removes each of the annotations whose value is "".
func renderMeta(config Config, meta *metav1.ObjectMeta, name string, annotations map[string]string) {
	meta.Name, meta.Namespace, meta.Labels = name, config.Namespace, labels.Merge(meta.Labels, config.ownLabels())
	for key, value := range annotations {
		delete(meta.Annotations, key)
		if value != "" {
			metav1.SetMetaDataAnnotation(meta, key, value)
		}
	}
}

// sameMeta compares all that renderMeta can change.
func sameMeta(a, b metav1.Object) bool {
	return maps.Equal(a.GetLabels(), b.GetLabels()) && maps.Equal(a.GetAnnotations(), b.GetAnnotations())
}
