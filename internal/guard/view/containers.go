package view

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/kube"
)

// KubeletSaysReady sees through a Ready condition that the node controller has overwritten.
func KubeletSaysReady(pod *corev1.Pod) bool {
	return kube.IsPodReady(pod) || kube.PodCondition(pod, corev1.ContainersReady).Status == corev1.ConditionTrue
}

// StoppedContainer says why a container of the pod is not running, and whether its image is the cause.
// It returns "" if none is known to be stopped.
func StoppedContainer(pod *corev1.Pod) (why string, badImage bool) {
	for _, status := range pod.Status.ContainerStatuses {
		waiting := status.State.Waiting
		switch {
		case waiting != nil && slices.Contains(imageFaults, waiting.Reason):
			// The kubelet alternates between these reasons; one text keeps the condition still.
			return fmt.Sprintf("image %q cannot be pulled", pod.Spec.Containers[0].Image), true
		case status.State.Terminated != nil, waiting != nil && waiting.Reason == "CrashLoopBackOff":
			why = fmt.Sprintf("container %s has exited", status.Name)
		case waiting != nil && why == "":
			why = fmt.Sprintf("container %s is waiting (%s)", status.Name, waiting.Reason)
		}
	}
	return why, false
}

var imageFaults = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError",
}

// ContainerRuns identifies the present run of each container. The count alone can start again after a reboot.
func ContainerRuns(pod *corev1.Pod) map[string]string {
	all := map[string]string{}
	for _, status := range pod.Status.ContainerStatuses {
		all[status.Name] = kube.Digest(ContainerRun(status))
	}
	return all
}

// ContainerRun changes whenever the container is started again.
func ContainerRun(status corev1.ContainerStatus) string {
	return status.ContainerID + "/" + strconv.Itoa(int(status.RestartCount))
}

// AwaitsRestart reports whether the guard's image was changed and its kubelet has not yet acted on that.
// The image in a container's status can be another name for the same content, so a new run counts too.
func AwaitsRestart(guard *corev1.Pod) bool {
	return slices.ContainsFunc(guard.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		var superseded map[string]string
		return status.Image != guard.Spec.Containers[0].Image &&
			json.Unmarshal([]byte(guard.Annotations[config.SupersededAnnotation]), &superseded) == nil &&
			superseded[status.Name] == kube.Digest(ContainerRun(status))
	})
}
