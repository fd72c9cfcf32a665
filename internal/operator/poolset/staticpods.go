package poolset

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
	"github.com/planeguard/planeguard/pkg/operator/vip"
)

const (
	// forStaticPod is the kube.ListedByAnnotation of a pool that nobody has asked for.
	forStaticPod = "static-pod"
	maxPoolName  = 50
)

// isForStaticPod is false once someone has made the pool serve addresses itself.
func isForStaticPod(pool *v1alpha1.VirtualIPPool) bool {
	return pool.Annotations[kube.ListedByAnnotation] == forStaticPod && pool.Spec.StaticPod == pool.Name
}

// IsOperatorsOwn reports whether the operator has made the pool for a static pod, and nobody has edited its spec.
func IsOperatorsOwn(pool metav1.Object) bool {
	return pool.GetAnnotations()[kube.ListedByAnnotation] == forStaticPod && pool.GetGeneration() == 1
}

// staticPodPools returns a pool for each static pod of the control plane that no other pool reports on. Even with an
// error it returns all those that exist.
func (c *Controller) staticPodPools(
	ctx context.Context, planeGuard *v1alpha1.PlaneGuard, pools []*v1alpha1.VirtualIPPool,
) (wanted []v1alpha1.ManagedPool, failure error) {
	nodesOf := map[string][]string{}
	for _, pod := range kube.Filter(kube.List(c.deps.StaticPods.Lister(), labels.Everything()), kube.IsMirrorPod) {
		nodesOf[pod.Labels[vip.Label]] = append(nodesOf[pod.Labels[vip.Label]], pod.Spec.NodeName)
	}
	taken := slices.Clone(planeGuard.Spec.VirtualIPPools)
	for _, pool := range pools {
		if !isForStaticPod(pool) {
			taken = append(taken, v1alpha1.ManagedPool{Name: pool.Name, Spec: pool.Spec})
		}
	}
	for _, other := range taken {
		delete(nodesOf, other.Name)
		delete(nodesOf, other.Spec.StaticPod)
	}
	for _, name := range slices.Sorted(maps.Keys(nodesOf)) {
		if pool := kube.Find(pools, func(p *v1alpha1.VirtualIPPool) bool { return p.Name == name }); pool != nil {
			wanted = append(wanted, v1alpha1.ManagedPool{Name: name, Spec: pool.Spec})
			continue
		}
		selector, err := c.controlPlaneSelector(ctx, nodesOf[name])
		failure = cmp.Or(failure, err)
		if selector != nil && len(name) <= maxPoolName {
			wanted = append(wanted, v1alpha1.ManagedPool{Name: name, Spec: v1alpha1.VirtualIPPoolSpec{
				StaticPod: name, NodeSelector: selector,
				Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			}})
		}
	}
	return wanted, failure
}

// controlPlaneSelector returns nil unless one of the nodes is of the control plane. Installers differ in the value that
// they give its label.
func (c *Controller) controlPlaneSelector(ctx context.Context, nodes []string) (map[string]string, error) {
	members, err := c.deps.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: kube.ControlPlaneLabel})
	if err != nil {
		return nil, fmt.Errorf("listing the nodes of the control plane: %w", err)
	}
	for _, member := range members.Items {
		if slices.Contains(nodes, member.Name) {
			return map[string]string{kube.ControlPlaneLabel: member.Labels[kube.ControlPlaneLabel]}, nil
		}
	}
	return nil, nil
}
