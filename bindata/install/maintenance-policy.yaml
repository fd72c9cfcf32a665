# RBAC cannot limit an update to one annotation. So ClusterRole planeguard-maintenance has a verb that only marks its
# holders, and this policy limits them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [policy], apiVersions: [v1], resources: [poddisruptionbudgets], operations: [UPDATE]}
  # The authorizer does not say which role allowed the update. The role has neither patch nor delete, so whoever has
  # one of those has rights of their own to this budget.
  matchConditions:
  - name: has-the-role
    expression: authorizer.requestResource.check('update-only-locks').allowed()
  - name: has-no-other-right
    expression: >-
      !authorizer.requestResource.check('patch').allowed() && !authorizer.requestResource.check('delete').allowed()
  variables:
  - name: before
    expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
  - name: after
    expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"
  validations:
  - expression: has(oldObject.metadata.labels) && 'planeguard.dev/guard' in oldObject.metadata.labels
    reason: Forbidden
    message: >-
      ClusterRole planeguard-maintenance allows changing only a guard's budget;
      to edit this one you need the right to patch it
  - expression: >-
      object.?spec == oldObject.?spec &&
      object.metadata.?labels == oldObject.metadata.?labels &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.metadata.?generateName == oldObject.metadata.?generateName &&
      variables.before.all(key, key == 'planeguard.dev/locks' || key in variables.after) &&
      variables.after.all(key, key == 'planeguard.dev/locks' || variables.before[?key] == variables.after[?key])
    reason: Forbidden
    message: >-
      ClusterRole planeguard-maintenance allows changing only the annotation planeguard.dev/locks;
      to change more of this budget you need the right to patch it
