# One more kube-scheduler beside kubeadm's, with its kubeconfig and in its election. The installer fills in the revision.
apiVersion: v1
kind: Pod
metadata:
  name: openshift-kube-scheduler
  namespace: openshift-kube-scheduler
  labels:
    app: openshift-kube-scheduler
    revision: "REVISION"
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  containers:
  - name: kube-scheduler
    image: "${IMAGE}"
    command: [kube-scheduler, --kubeconfig=/etc/kubernetes/scheduler.conf, --secure-port=10260]
    readinessProbe:
      httpGet: {scheme: HTTPS, port: 10260, path: /healthz}
      periodSeconds: 2
    volumeMounts:
    - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
  volumes:
  - name: kubeconfig
    hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}
