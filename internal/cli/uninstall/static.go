package uninstall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/internal/cli/connection"
	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/kube"
	"github.com/planeguard/planeguard/internal/vip/protocol"
)

// describeStaticPods returns a line for each static pod of planeguard vip-manifest, which no API request can remove.
func describeStaticPods(ctx context.Context, c *connection.Connection) (string, error) {
	ofVirtualIPs := metav1.ListOptions{LabelSelector: protocol.Label}
	list, err := c.Kube.CoreV1().Pods(protocol.StaticNamespace).List(ctx, ofVirtualIPs)
	if err != nil {
		return "", fmt.Errorf("listing the static pods: %w", err)
	}
	return staticPodLines(list.Items), nil
}

func staticPodLines(pods []corev1.Pod) string {
	nodes := map[string][]string{}
	for _, pod := range pods {
		if name := pod.Labels[protocol.Label]; kube.IsMirrorPod(&pod) {
			nodes[name] = append(nodes[name], pod.Spec.NodeName)
		}
	}
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		fmt.Fprintf(&lines, "Static pod %s stays on %s, and still serves its addresses. Once nothing uses them, "+
			"delete its file from the kubelet's manifests on each node, usually /etc/kubernetes/manifests.\n",
			name, message.List(nodes[name]))
	}
	return lines.String()
}
