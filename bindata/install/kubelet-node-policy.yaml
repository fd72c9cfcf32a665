# A kubelet may write any annotation of its own Node, and these two let a member go or count it as back.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    # A write of the status can change annotations too.
    - {apiGroups: [""], apiVersions: [v1], resources: [nodes, nodes/status], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: kubelet
    expression: has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups
  variables:
  - name: before
    expression: "oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
  - name: after
    expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
  validations:
  - expression: >-
      ['planeguard.dev/release', 'planeguard.dev/returned'].all(key, variables.before[?key] == variables.after[?key])
    reason: Forbidden
    message: >-
      a kubelet may not set, change or remove the annotations planeguard.dev/release and planeguard.dev/returned;
      use an administrator's kubeconfig
