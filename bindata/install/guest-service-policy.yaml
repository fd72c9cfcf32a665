# The name, and the account that it applies to, are added.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [CREATE, UPDATE, DELETE]}
  validations:
  - expression: >-
      (oldObject == null || has(oldObject.metadata.labels) && 'planeguard.dev/guest-service' in oldObject.metadata.labels) &&
      (object == null || has(object.metadata.labels) && 'planeguard.dev/guest-service' in object.metadata.labels &&
      object.metadata.name.startsWith('guest-'))
    message: a guest may write only Services that are named guest-* and have the label planeguard.dev/guest-service
  - expression: >-
      object == null || object.spec.type == 'LoadBalancer' &&
      has(object.spec.loadBalancerClass) && object.spec.loadBalancerClass == 'planeguard.dev/vip'
    message: a guest's Service must be a LoadBalancer of the class planeguard.dev/vip
  - expression: object == null || !has(object.spec.externalIPs) || size(object.spec.externalIPs) == 0
    message: a guest's Service may have no externalIPs
  - expression: >-
      object == null || object.spec.externalTrafficPolicy == 'Cluster' &&
      object.spec.ports.all(port, !has(port.nodePort) || port.nodePort == 0)
    message: a guest's Service may take no port of the host's nodes
