# The controller adds the name, selector, policy and minAvailable. That is always a whole number:
# percentages and maxUnavailable need pods with a scalable owner.
apiVersion: policy/v1
kind: PodDisruptionBudget
