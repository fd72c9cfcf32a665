---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: guestclusters.planeguard.dev
spec:
  group: planeguard.dev
  names:
    kind: GuestCluster
    listKind: GuestClusterList
    plural: guestclusters
    shortNames:
    - guest
    - guests
    singular: guestcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.controlPlaneEndpoint.host
      name: Host
      type: string
    - jsonPath: .status.controlPlaneEndpoint.port
      name: Port
      type: integer
    - jsonPath: .status.conditions[?(@.type=="GuestReachable")].status
      name: Reachable
      type: string
    - jsonPath: .status.conditions[?(@.type=="NodeCleanupBlocked")].status
      name: Cleanup-Blocked
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="InfrastructureReady")].message
      name: Infrastructure
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          GuestCluster is a cluster whose nodes run as pods of this namespace. The operator follows its infrastructure,
          and deletes its Nodes when their pods are gone.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: spec names the guest's infrastructure and kubeconfig, and
              configures its node cleanup.
            properties:
              clusterNetwork:
                description: clusterNetwork is read by the infrastructure's controller
                  or the guest's installer. The operator ignores it.
                properties:
                  pods:
                    description: pods are the address ranges of the guest's pods.
                    properties:
                      cidrBlocks:
                        description: cidrBlocks are address ranges in CIDR notation,
                          such as 10.244.0.0/16.
                        items:
                          format: cidr
                          maxLength: 49
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - cidrBlocks
                    type: object
                  serviceDomain:
                    description: serviceDomain is the guest's DNS domain, such as
                      cluster.local.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  services:
                    description: services are the address ranges of the guest's Services.
                    properties:
                      cidrBlocks:
                        description: cidrBlocks are address ranges in CIDR notation,
                          such as 10.244.0.0/16.
                        items:
                          format: cidr
                          maxLength: 49
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - cidrBlocks
                    type: object
                type: object
              deletionPolicy:
                description: deletionPolicy is Delete (the default) to delete the
                  infrastructure with the GuestCluster, or Orphan to keep it.
                enum:
                - Delete
                - Orphan
                type: string
              infrastructureRef:
                description: |-
                  infrastructureRef names an object in this namespace, such as a VirtualIPPool, whose CRD has Cluster API's
                  contract label. The GuestCluster becomes its owner, unless deletionPolicy is Orphan. This field cannot be
                  changed, added or removed later.
                properties:
                  apiGroup:
                    description: apiGroup is the object's API group without a version,
                      such as planeguard.dev.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  kind:
                    description: kind is the object's kind, such as VirtualIPPool.
                      Letter case matters.
                    maxLength: 63
                    pattern: ^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$
                    type: string
                  name:
                    description: name is the name of the object.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - apiGroup
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: infrastructureRef is immutable
                  rule: self == oldSelf
              kubeconfigSecretRef:
                description: |-
                  kubeconfigSecretRef names the Secret in this namespace that contains the guest's kubeconfig, which needs an
                  https server and inline credentials. By default there is none, and no Node is cleaned up.
                properties:
                  key:
                    description: key is the key in the Secret's data that contains
                      the kubeconfig. The default is "value", as in Cluster API.
                    maxLength: 253
                    pattern: ^[-._a-zA-Z0-9]+$
                    type: string
                  name:
                    description: name is the name of the Secret.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              nodeCleanup:
                description: nodeCleanup says which Nodes may be deleted once their
                  pod is gone, and how soon.
                properties:
                  budgetPeriod:
                    description: budgetPeriod is how long a deletion counts towards
                      maxDeletions. The default is 10m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30s or 2m
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$')
                        && duration(self) >= duration('1s')
                  confirmFor:
                    description: confirmFor is how long a Node's pod must be gone
                      before the Node is deleted. The default is 1m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30s or 2m
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$')
                        && duration(self) >= duration('1s')
                  controlPlane:
                    description: controlPlane allows deleting control-plane Nodes,
                      one in each budgetPeriod. The default is false.
                    type: boolean
                  dryRun:
                    description: dryRun reports what would be done in status.nodes,
                      and changes no Node. The default is false.
                    type: boolean
                  matchByName:
                    description: |-
                      matchByName matches a Node that has no spec.providerID to the pod of the same name. Use it only where every
                      Node is a pod. The default is false.
                    type: boolean
                  matchByNameSchemes:
                    description: |-
                      matchByNameSchemes makes matchByName cover the Nodes whose spec.providerID has one of these schemes, such as k3s
                      for k3s://NAME. By default those Nodes are never deleted.
                    items:
                      maxLength: 63
                      pattern: ^[a-z][-+.a-z0-9]*$
                      type: string
                    maxItems: 8
                    type: array
                    x-kubernetes-list-type: set
                  maxDeletions:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      maxDeletions is how many Nodes may be deleted in any budgetPeriod: a number, or a percentage of the selected
                      Nodes, rounded up. The default is 20%.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a number from 1 to 5000, or a percentage from
                        1% to 100%
                      rule: 'type(self) == int ? self >= 1 && self <= 5000 : self.matches(''^([1-9][0-9]?|100)%$'')'
                  minimumNodeAge:
                    description: minimumNodeAge is how old a Node must be before it
                      can be deleted. The default is 5m.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration of at least 1s, such as 30s or 2m
                      rule: self.matches('^([0-9]{1,6}([.][0-9]+)?(h|m|s|ms))+$')
                        && duration(self) >= duration('1s')
                  nodeSelector:
                    additionalProperties:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    description: nodeSelector limits cleanup to the Nodes that have
                      all of these labels. The default is every Node.
                    maxProperties: 16
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: each key must be a label key
                      messageExpression: self.map(k, !k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'),
                        '%s is not a label key; use at most 63 letters, digits, dashes,
                        underscores and dots, with a letter or digit at each end,
                        after an optional prefix such as example.com/'.format([strings.quote(k)]))[0]
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || self.all(k,
                        k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                type: object
                x-kubernetes-validations:
                - message: 'matchByNameSchemes needs matchByName: true'
                  rule: '!has(self.matchByNameSchemes) || size(self.matchByNameSchemes)
                    == 0 || has(self.matchByName) && self.matchByName'
              paused:
                description: paused stops node cleanup, adoption of the infrastructure,
                  and deletion. The default is false.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: infrastructureRef is immutable, so it cannot be added or removed
              rule: has(self.infrastructureRef) == has(oldSelf.infrastructureRef)
          status:
            description: status is the state of the guest and its infrastructure,
              as the operator last observed it.
            properties:
              conditions:
                description: |-
                  conditions have these types, each of which is True in the case given.
                  InfrastructureReady: the infrastructure is provisioned, and reports no failure and no false Ready condition.
                  KubeconfigValid: the Secret's kubeconfig is accepted. While it is False, the last good one may be in use.
                  GuestReachable: the guest answers, and its Nodes are being watched.
                  NodeCleanupBlocked: a Node may be dead, but its deletion is blocked; status.nodes says why.
                  Paused: spec.paused is set.
                  Deleting: the GuestCluster is being deleted; the message says what that waits for.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              controlPlaneEndpoint:
                description: controlPlaneEndpoint is where the guest's API server
                  is reached, copied from the provisioned infrastructure.
                properties:
                  host:
                    description: host is the IP address or DNS name of the API server.
                    maxLength: 253
                    minLength: 1
                    type: string
                  port:
                    description: port is the TCP port of the API server.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                required:
                - host
                - port
                type: object
              failureMessage:
                description: failureMessage is copied from the infrastructure, for
                  as long as that reports a failure.
                type: string
              failureReason:
                description: failureReason is copied from the infrastructure, for
                  as long as that reports a failure.
                type: string
              infrastructure:
                description: infrastructure identifies the adopted object. It is set
                  before adoption, so that deletion cannot miss it.
                properties:
                  crd:
                    description: crd is the name of the object's CustomResourceDefinition.
                    type: string
                  uid:
                    description: uid is the UID of the object.
                    type: string
                required:
                - crd
                - uid
                type: object
              nodes:
                description: nodes lists up to 100 of the guest's selected Nodes that
                  are not Ready. Those with heldBack set come first.
                items:
                  description: GuestNodeStatus says why a Node that is not Ready is
                    still there.
                  properties:
                    heldBack:
                      description: heldBack is true if the Node may be dead, but a
                        failure, a safeguard or a setting blocks its deletion.
                      type: boolean
                    message:
                      description: message explains the reason to people, in one line.
                      type: string
                    name:
                      description: name is the name of the Node.
                      type: string
                    reason:
                      description: reason says in one word why the Node is still there.
                        The Node's event in the guest has the same reason.
                      type: string
                  required:
                  - name
                  - reason
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              omittedNodes:
                description: omittedNodes is how many more Nodes are not Ready than
                  status.nodes lists.
                format: int32
                type: integer
              phase:
                description: |-
                  phase is Pending until the infrastructure is adopted, Provisioning until that is provisioned, and then
                  Provisioned. A guest with no infrastructureRef is Provisioned at once. The phase is Failed while the
                  infrastructure reports a failure or has another owner, and Deleting once the GuestCluster is being deleted.
                enum:
                - Pending
                - Provisioning
                - Provisioned
                - Failed
                - Deleting
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
