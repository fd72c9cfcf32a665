# The operator deletes a guest's infrastructure with its own rights, so whoever asks for that must have the right too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [planeguard.dev], apiVersions: ["*"], resources: [guestclusters], operations: [CREATE, UPDATE]}
  matchConditions:
  - name: deletes-infrastructure
    expression: has(object.spec.infrastructureRef) && object.spec.?deletionPolicy.orValue('') != 'Orphan'
  - name: did-not-before
    expression: >-
      oldObject == null || oldObject.spec.?deletionPolicy.orValue('') == 'Orphan' ||
      !has(oldObject.spec.infrastructureRef) || oldObject.spec.infrastructureRef != object.spec.infrastructureRef
  variables:
  - name: ref
    expression: object.spec.infrastructureRef
  - name: kind
    expression: string(variables.ref.kind).lowerAscii()
  # Cluster API's contract names the resource by the kind's plural.
  - name: resource
    expression: >-
      variables.kind.matches('(s|x|z|ch|sh)$') ? variables.kind + 'es' :
      variables.kind.matches('[^aeiou]y$') ? variables.kind.substring(0, size(variables.kind) - 1) + 'ies' :
      variables.kind + 's'
  validations:
  - expression: >-
      authorizer.group(variables.ref.apiGroup).resource(variables.resource).namespace(request.namespace)
      .name(variables.ref.name).check('delete').allowed()
    reason: Forbidden
    messageExpression: >-
      'deleting this GuestCluster would delete its infrastructure, so you need the right to delete ' +
      variables.resource + '.' + string(variables.ref.apiGroup) + '; otherwise set deletionPolicy: Orphan'
