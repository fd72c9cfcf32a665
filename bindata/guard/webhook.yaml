# What each API server asks the member agent beside it. The controller adds the names, the agent's address and
# certificates, and what selects the guards. It turns the first two to Fail once an agent has been called.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks:
# The eviction of a guard.
- name: evictions
  admissionReviewVersions: [v1]
  failurePolicy: Ignore
  # The agent records a refused drain in the queue.
  sideEffects: NoneOnDryRun
  # The agent answers within 4.5 s, whatever the other members do.
  timeoutSeconds: 5
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
# The deletion of a guard, which the agent turns into an eviction.
- name: deletions
  admissionReviewVersions: [v1]
  failurePolicy: Ignore
  sideEffects: NoneOnDryRun
  timeoutSeconds: 10
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE], scope: Namespaced}
  matchConditions:
  # This is the kubelet's last step, after a deletion that has been allowed.
  - name: not-terminating
    expression: '!has(oldObject.metadata.deletionTimestamp)'
  # The controller's own label counts only for its own deletion, which names the pod's resource version.
  - name: not-released
    expression: >-
      !("planeguard.dev/release" in oldObject.metadata.labels) ||
      oldObject.metadata.labels["planeguard.dev/release"] == "by-controller" &&
      !(has(request.options.preconditions) && has(request.options.preconditions.resourceVersion))
  - name: not-garbage-collection
    expression: >-
      !(request.userInfo.username in ["system:kube-controller-manager",
      "system:serviceaccount:kube-system:generic-garbage-collector",
      "system:serviceaccount:kube-system:pod-garbage-collector",
      "system:serviceaccount:kube-system:namespace-controller"])
# Every other eviction, which is never refused. From these the agent learns which pods a drain is waiting for. The
# agents' questions to each other come this way too.
- name: other-evictions
  admissionReviewVersions: [v1]
  failurePolicy: Ignore
  sideEffects: None
  timeoutSeconds: 2
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE], scope: Namespaced}
