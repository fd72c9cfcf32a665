# The controller adds the name, selector and pod. The config is not in the pod, so an edit restarts nothing.
apiVersion: apps/v1
kind: DaemonSet
spec:
  # An agent that crashes soon after it has started then stops a rollout at one node.
  minReadySeconds: 5
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
      maxSurge: 0
