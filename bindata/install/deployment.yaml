# No emptyDir and no budget: either would stop a drain.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: planeguard
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: planeguard
      app.kubernetes.io/component: operator
  template:
    metadata:
      annotations:
        # On OpenShift the operator may use looser constraints, but only for the pods that it makes.
        openshift.io/required-scc: restricted-v2
      labels:
        app.kubernetes.io/name: planeguard
        app.kubernetes.io/component: operator
    spec:
      serviceAccountName: planeguard
      priorityClassName: system-cluster-critical
      terminationGracePeriodSeconds: 10
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      - {key: node-role.kubernetes.io/master, operator: Exists}
      - {key: node-role.kubernetes.io/controlplane, operator: Exists}
      - {key: node-role.kubernetes.io/etcd, operator: Exists}
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      # No taint evicts the operator, but those of a dead node. To do the same for NoSchedule would include a cordon.
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
      - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
      - {operator: Exists, effect: NoExecute}
      # Unlike anti-affinity, this lets both replicas run, and be upgraded, when only one node can take them.
      # The leader evicts the other replica as soon as a second node can.
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: planeguard
            app.kubernetes.io/component: operator
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: operator
        imagePullPolicy: IfNotPresent
        command: [/usr/bin/planeguard, operator]
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        # The self-signed serving certificate goes to the one writable folder that needs no volume.
        - {name: TMPDIR, value: /dev/shm}
        # By default library-go survives a panic, and drops the work that caused it.
        - {name: OPENSHIFT_ON_PANIC, value: crash}
        ports:
        - {name: https, containerPort: 8443, protocol: TCP}
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 2
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /healthz}
          timeoutSeconds: 5
          failureThreshold: 6
        # Throttling would look like a silent operand. Go runs no more threads than the CPU limit allows.
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {cpu: "2", memory: 2Gi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
