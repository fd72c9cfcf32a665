# The member agent. The controller adds the names, labels, nodes, image, port and any certificates.
apiVersion: apps/v1
kind: DaemonSet
spec:
  # A new agent starts beside the old one, and takes the port when that exits. One that cannot start replaces nothing.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    spec:
      hostNetwork: true
      enableServiceLinks: false
      priorityClassName: system-node-critical
      terminationGracePeriodSeconds: 3
      tolerations:
      - operator: Exists
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: agent
        imagePullPolicy: IfNotPresent
        command: [/usr/bin/planeguard, member-agent]
        args:
        - --node-name=$(NODE)
        - --pod-uid=$(POD_UID)
        - --config-dir=/etc/planeguard
        - --state-dir=/var/lib/planeguard
        env:
        - name: NODE
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}
        - name: NODE_IP
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: status.hostIP}
        - name: POD_UID
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: metadata.uid}
        # client-go would take 45 s to notice that its API server has lost power.
        - {name: HTTP2_READ_IDLE_TIMEOUT_SECONDS, value: "3"}
        - {name: HTTP2_PING_TIMEOUT_SECONDS, value: "2"}
        # There is little to do, and idle threads only cost wake-ups.
        - {name: GOMAXPROCS, value: "1"}
        # This does the work of minReadySeconds, with which the DaemonSet controller can forget to go on with a surge.
        startupProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, path: /livez}
          initialDelaySeconds: 3
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 60
          successThreshold: 1
        livenessProbe:
          httpGet: {scheme: HTTPS, host: 127.0.0.1, path: /livez}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 3
          successThreshold: 1
        # Throttling would look like a silent operand, so the CPU limit is all that one thread can use.
        resources:
          requests: {cpu: 20m, memory: 32Mi}
          limits: {cpu: "1", memory: 256Mi}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - {name: config, mountPath: /etc/planeguard, readOnly: true}
        - {name: state, mountPath: /var/lib/planeguard}
      volumes:
      # The webhook's keys outlast a reboot here. kubectl drain minds no emptyDir of a DaemonSet.
      - name: state
        emptyDir: {}
