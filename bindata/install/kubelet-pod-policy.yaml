# This label lets a guard pod be deleted unchecked. Only NodeRestriction, which a cluster need not have, keeps a kubelet
# from changing labels through a pod's status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [CREATE, UPDATE]}
    # This matches the old object or the new one, and spares every other pod the expressions.
    objectSelector:
      matchExpressions:
      - {key: planeguard.dev/release, operator: Exists}
  matchConditions:
  - name: kubelet
    expression: has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups
  validations:
  - expression: >-
      oldObject != null &&
      object.metadata.?labels[?'planeguard.dev/release'] == oldObject.metadata.?labels[?'planeguard.dev/release']
    reason: Forbidden
    message: a kubelet may not set, change or remove the label planeguard.dev/release; use an administrator's kubeconfig
