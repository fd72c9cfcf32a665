package standin

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// stopsAfterAnnotation is how long a pod's program takes to stop. Without it, it stops at once.
const stopsAfterAnnotation = "standin.example.com/stops-after"

// RunWorkload puts an ordinary pod on the node, with its name as the label app. Once evicted or deleted it is
// terminating for stopsAfter, less up to a second.
func (n *Node) RunWorkload(ctx context.Context, namespace, name string, stopsAfter time.Duration) error {
	_, err := n.machines.client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"app": name}, Annotations: map[string]string{stopsAfterAnnotation: stopsAfter.String()},
		},
		Spec: corev1.PodSpec{
			NodeName: n.Name, Containers: []corev1.Container{{Name: name, Image: "example.com/" + name}},
			TerminationGracePeriodSeconds: new(int64(stopsAfter.Seconds()) + corev1.DefaultTerminationGracePeriodSeconds),
		},
	}, metav1.CreateOptions{})
	return err
}

// hasStopped reports whether a terminating pod's program has ended, or been killed at the end of its grace period.
func hasStopped(pod *corev1.Pod) bool {
	stopsAfter, err := time.ParseDuration(pod.Annotations[stopsAfterAnnotation])
	if err != nil {
		return true
	}
	grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
	return time.Since(pod.DeletionTimestamp.Add(-grace)) >= min(stopsAfter, grace)
}
