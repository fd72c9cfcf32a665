package agents

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyTheThreeCertificateFilesAreMounted(t *testing.T) {
	for name, files := range map[string][3]string{
		"kubeadm":                {"/pki/etcd/ca.crt", "/pki/etcd/healthcheck-client.crt", "/pki/etcd/healthcheck-client.key"},
		"kubespray":              {"/etc/ssl/ca.pem", "/etc/ssl/node-$(NODE).pem", "/etc/ssl/node-$(NODE)-key.pem"},
		"a folder for each node": {"/etc/$(NODE)/ca.pem", "/etc/$(NODE_IP)/tls/c.pem", "/etc/$(NODE_IP)/tls/$(NODE).key"},
		"a key in the same file": {"/pki/ca.pem", "/pki/client.pem", "/pki/client.pem"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{}, Containers: []corev1.Container{
				{SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{}}},
			}}
			mountCertificates(pod, files[0], files[1], files[2])
			agent := pod.Containers[0]

			// seen has the host's path behind each path of the container.
			seen := map[string]string{}
			require.Len(t, pod.Volumes, len(agent.VolumeMounts))
			for i, mount := range agent.VolumeMounts {
				volume := pod.Volumes[i]
				require.Equal(t, volume.Name, mount.Name)
				require.True(t, mount.ReadOnly)
				require.NotContains(t, seen, mount.MountPath)
				require.NotContains(t, volume.HostPath.Path+mount.MountPath, "$", "the kubelet expands neither")
				require.False(t, path.IsAbs(mount.SubPathExpr))
				wantType := corev1.HostPathFile // Neither type creates anything on the host.
				if mount.SubPathExpr != "" {
					wantType = corev1.HostPathDirectory
				}
				require.Equal(t, wantType, *volume.HostPath.Type)
				seen[mount.MountPath] = path.Join(volume.HostPath.Path, mount.SubPathExpr)
				require.Contains(t, files, seen[mount.MountPath])
			}
			for i, flag := range []string{"--etcd-ca=", "--etcd-cert=", "--etcd-key="} {
				require.True(t, strings.HasPrefix(agent.Args[i], flag+"/host/"), agent.Args[i])
				require.Equal(t, files[i], seen[strings.TrimPrefix(agent.Args[i], flag)])
			}
		})
	}
}
