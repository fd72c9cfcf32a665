package agents

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/planeguard/planeguard/internal/member/protocol"
)

// addCare tells the agent, which is the first container, what to do unattended. Snapshots are kept on the host, where
// they outlast the pod.
func addCare(pod *corev1.PodSpec, kinds []protocol.Care) {
	agent := &pod.Containers[0]
	for _, kind := range kinds {
		agent.Args = append(agent.Args, "--etcd-care="+string(kind))
	}
	if !slices.Contains(kinds, protocol.RemoveStaleMembers) && !slices.Contains(kinds, protocol.RecoverSpace) {
		return
	}
	const name, inside = "snapshots", certificatesRoot + protocol.SnapshotFolder
	folder := &corev1.HostPathVolumeSource{Path: protocol.SnapshotFolder, Type: new(corev1.HostPathDirectoryOrCreate)}
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: folder}})
	agent.VolumeMounts = append(agent.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: inside})
	agent.Args = append(agent.Args, "--snapshot-dir="+inside)
}
