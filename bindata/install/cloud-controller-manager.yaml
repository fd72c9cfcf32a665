apiVersion: apps/v1
kind: Deployment
spec:
  replicas: 2
  # The host port allows one on a node, and there may be only one node.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
  selector:
    matchLabels:
      app.kubernetes.io/name: planeguard-cloud-controller-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/name: planeguard-cloud-controller-manager
    spec:
      serviceAccountName: planeguard-cloud-controller-manager
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 10
      # A node has no pod network until this has initialised it.
      hostNetwork: true
      tolerations:
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      # A hosted guest has no control-plane node.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference:
              matchExpressions:
              - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: manager
        imagePullPolicy: IfNotPresent
        command: [/usr/bin/planeguard-cloud-controller-manager]
        args: [--cloud-config=/etc/planeguard/config.yaml]
        ports:
        - {name: https, containerPort: 10258, hostPort: 10258, protocol: TCP}
        livenessProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, port: https, path: /healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {cpu: "2", memory: 1Gi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: config, mountPath: /etc/planeguard, readOnly: true}
      volumes:
      - name: config
        secret: {secretName: planeguard-cloud-config}
