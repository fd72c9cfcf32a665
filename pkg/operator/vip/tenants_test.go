package vip

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

func TestATenantsAgentsCannotDisplaceOtherPods(t *testing.T) {
	p := newSimulation("a").addPool("api")
	p.Namespace, p.hostedIn = "tenant", testConfig.Namespace
	much := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("64"), corev1.ResourceEphemeralStorage: resource.MustParse("1Ti")}
	pod := render(testConfig, p, poolSpec{Resources: &v1alpha1.Resources{Requests: much, Limits: much}}, nil, nil).daemonSet.Spec.Template.Spec
	require.Empty(t, pod.PriorityClassName)
	require.Equal(t, "100m", pod.Containers[0].Resources.Requests.Cpu().String())
	require.NotContains(t, pod.Containers[0].Resources.Limits, corev1.ResourceEphemeralStorage)
	require.Len(t, much, 2, "the cached pool was changed")
}

func TestATenantWhoWritesTheStatusGetsNoSayOverAStaticPod(t *testing.T) {
	w := newSimulation("a")
	p := w.addPool("api", "203.0.113.7")
	p.Namespace, p.Status.Serving = "tenant", &poolSpec{StaticPod: "planeguard-vip"}
	w.sync(0)
	require.Nil(t, p.daemonSet)
}
