# The controller adds the name, selector and pod. The config is not in the pod, so an edit restarts nothing.
apiVersion: apps/v1
kind: DaemonSet
spec:
  # A new agent starts beside the old one, and has that hand over. One that cannot start replaces nothing.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
