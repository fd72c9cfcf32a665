# The check at eviction. The controller adds the name, the agent's address and certificates, and the guards' names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks:
- admissionReviewVersions: [v1]
  # Without the agent, the budget decides alone.
  failurePolicy: Ignore
  sideEffects: None
  # The agent answers within 3 s, whatever the other members do.
  timeoutSeconds: 5
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods/eviction]
    operations: [CREATE]
    scope: Namespaced
