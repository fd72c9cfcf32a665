# The agent, in a DaemonSet or as a static pod. The image and the config volume are added.
apiVersion: v1
kind: Pod
spec:
  hostNetwork: true
  enableServiceLinks: false
  priorityClassName: system-node-critical
  terminationGracePeriodSeconds: 10
  securityContext:
    # Kubernetes gives added capabilities only to root.
    runAsUser: 0
    runAsGroup: 0
    # Under SELinux, pods of different levels cannot use each other's sockets. The categories are arbitrary.
    seLinuxOptions: {level: "s0:c112,c224"}
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: agent
    imagePullPolicy: IfNotPresent
    command: [/usr/bin/planeguard, vip-agent]
    args:
    - --config=/etc/planeguard/config.json
    - --run-dir=/run/planeguard
    - --node-name=$(NODE_NAME)
    env:
    - name: NODE_NAME
      valueFrom:
        fieldRef:
          fieldPath: spec.nodeName
    # client-go would take 45 s to notice that its API server has lost power.
    - {name: HTTP2_READ_IDLE_TIMEOUT_SECONDS, value: "2"}
    - {name: HTTP2_PING_TIMEOUT_SECONDS, value: "2"}
    # There is little to do, and idle threads only cost wake-ups.
    - {name: GOMAXPROCS, value: "1"}
    # The pod is not Ready, and so a rollout waits, until the agent could take an address. It is never killed for that.
    startupProbe:
      exec:
        command: [/usr/bin/planeguard, vip-agent, --run-dir=/run/planeguard, --check-started]
      initialDelaySeconds: 1
      periodSeconds: 2
      timeoutSeconds: 10
      successThreshold: 1
      failureThreshold: 1000000000
    # Throttling would look like a dead node, so the CPU limit is all that the agent's thread and keepalived can use.
    resources:
      requests: {cpu: 100m, memory: 48Mi}
      limits: {cpu: "2", memory: 256Mi}
    terminationMessagePolicy: FallbackToLogsOnError
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
        add: [NET_ADMIN, NET_RAW]
    volumeMounts:
    - {name: config, mountPath: /etc/planeguard, readOnly: true}
    - {name: run, mountPath: /run/planeguard}
  volumes:
  # It outlasts a restart of the container. kubectl drain minds no emptyDir of a DaemonSet or static pod.
  - name: run
    emptyDir: {medium: Memory}
