package protocol

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/planeguard/planeguard/bindata"
)

// AgentPod returns the spec of an agent that finds ConfigKey in the given volume.
func AgentPod(image string, config corev1.VolumeSource, args ...string) corev1.PodSpec {
	spec := bindata.MustDecode[corev1.Pod]("vip/pod.yaml").Spec
	spec.Containers[0].Image = image
	spec.Containers[0].Args = append(spec.Containers[0].Args, args...)
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "config", VolumeSource: config})
	return spec
}

// StaticPod returns a pod that needs no API server. The same one serves every node. It does without status.hostIP,
// which a kubelet with an external cloud provider lacks until its Node is initialised.
func StaticPod(name, image string, config Config, args ...string) *corev1.Pod {
	annotation := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + StaticAnnotation + "']"}
	files := []corev1.DownwardAPIVolumeFile{{Path: ConfigKey, FieldRef: annotation}}
	spec := AgentPod(image, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: files}},
		append(args, "--name="+name)...)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: StaticNamespace, Name: name,
			Labels:      map[string]string{Label: name},
			Annotations: map[string]string{StaticAnnotation: config.Encode()},
		},
		Spec: spec,
	}
}
