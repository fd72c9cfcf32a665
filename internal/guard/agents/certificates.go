package agents

import (
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// certificatesRoot is where the agent finds the host's files.
const certificatesRoot = "/host"

// withoutVariables makes a mount path, in which the kubelet expands nothing, of a path on the host.
var withoutVariables = strings.NewReplacer("$(NODE)", "NODE", "$(NODE_IP)", "NODE_IP")

// mountCertificates gives the agent, which is the first container, three files of the host with which to ask etcd.
// Each is mounted by itself, because installers keep the authority's key in the same folder. The agent restarts its
// container when it needs files that have been renamed into place.
func mountCertificates(pod *corev1.PodSpec, ca, cert, key string) {
	agent := &pod.Containers[0]
	inside := func(file string) string { return certificatesRoot + withoutVariables.Replace(file) }
	agent.Args = append(agent.Args, "--etcd-ca="+inside(ca), "--etcd-cert="+inside(cert), "--etcd-key="+inside(key))
	// The key may belong to root or to etcd's own user, and only its owner may read it.
	pod.SecurityContext.RunAsNonRoot, pod.SecurityContext.RunAsUser = new(false), new(int64(0))
	agent.SecurityContext.Capabilities.Add = []corev1.Capability{"DAC_OVERRIDE"}
	// SELinux lets no confined container read /etc/kubernetes, and Kubernetes never relabels a file of the host.
	pod.SecurityContext.SELinuxOptions = &corev1.SELinuxOptions{Type: "spc_t"}

	for i, file := range slices.Compact(slices.Sorted(slices.Values([]string{ca, cert, key}))) {
		name := fmt.Sprint("etcd-", i)
		source, subPath := hostSource(file)
		volume := corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: source}}
		pod.Volumes = append(pod.Volumes, volume)
		agent.VolumeMounts = append(agent.VolumeMounts,
			corev1.VolumeMount{Name: name, MountPath: inside(file), SubPathExpr: subPath, ReadOnly: true})
	}
}

// hostSource returns the volume of a file, and the file's path in that volume.
//
// Its type must exist already, so the pod waits on a member that lacks the file. Any other type would leave an empty
// file or folder of that name, on which kubeadm fails when it comes to write the real one.
//
// Only a subPathExpr can have variables. The container sees nothing else of that volume, but the kubelet does make a
// folder for a file that is missing from it.
func hostSource(file string) (source *corev1.HostPathVolumeSource, subPathExpr string) {
	fixed, _, hasVariable := strings.Cut(file, "$")
	if !hasVariable {
		return &corev1.HostPathVolumeSource{Path: file, Type: new(corev1.HostPathFile)}, ""
	}
	folder, _ := path.Split(fixed)
	source = &corev1.HostPathVolumeSource{Path: path.Clean(folder), Type: new(corev1.HostPathDirectory)}
	return source, strings.TrimPrefix(file, folder)
}
