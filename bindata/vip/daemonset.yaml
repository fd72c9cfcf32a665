# The controller adds the name, selector and pod. The config is not in the pod, so an edit restarts nothing.
apiVersion: apps/v1
kind: DaemonSet
spec:
  # A pod is Ready about 2 s before its agent can take an address, and much longer before on a busy node.
  # An agent that cannot start keepalived exits in this time, which stops a rollout at one node.
  minReadySeconds: 10
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
