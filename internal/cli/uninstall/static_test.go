package uninstall

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/vip/protocol"
)

func TestEachStaticPodIsNamedOnceWithItsNodes(t *testing.T) {
	on := func(node string) corev1.Pod {
		pod := protocol.StaticPod("api", "image", protocol.Config{})
		pod.Spec.NodeName, pod.Annotations[corev1.MirrorPodAnnotationKey] = node, "hash"
		return *pod
	}
	ofPool := on("m3")
	delete(ofPool.Annotations, corev1.MirrorPodAnnotationKey)

	require.Regexp(t, `^Static pod api stays on m1, m2, and [^\n]*/etc/kubernetes/manifests.\n$`, staticPodLines([]corev1.Pod{on("m2"), ofPool, on("m1")}))
	require.Empty(t, staticPodLines([]corev1.Pod{ofPool}))
}
