# Kubernetes 1.30 has no later version of this API.
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: {{.Version}}
controlPlaneEndpoint: {{.Endpoint}}
imageRepository: {{.Registry}}
featureGates: {PublicKeysECDSA: true}
etcd:
  local:
    dataDir: /var/lib/etcd
{{- if not .Upgrades}}
    imageTag: {{.Version}}
{{- end}}
{{- if .EtcdQuotaBytes}}
    extraArgs: {quota-backend-bytes: "{{.EtcdQuotaBytes}}"}
{{- end}}
apiServer:
  extraArgs: {audit-policy-file: /audit/policy.yaml, audit-log-path: /audit/log}
  extraVolumes: [{name: audit, hostPath: /var/log/audit, mountPath: /audit}]
networking:
  serviceSubnet: "198.19.0.0/24{{if .DualStack}},2001:db8:3::/112{{end}}"
{{- if .OpenScheduler}}
scheduler:
  extraArgs: {bind-address: 0.0.0.0}
{{- end}}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: {{.IP}}}
bootstrapTokens: [{token: {{.Token}}}]
# Preflight would pull images. kube-proxy runs as a service of each node, and there is no DNS.
skipPhases: [preflight, addon]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: {{if .Systemd}}systemd{{else}}cgroupfs{{end}}
failCgroupV1: false
failSwapOn: false
# The disk is the machine's, and however full it is, no image could be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {imagefs.available: 0%, nodefs.available: 0%}
