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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: planeguards.planeguard.dev
spec:
  group: planeguard.dev
  names:
    kind: PlaneGuard
    listKind: PlaneGuardList
    plural: planeguards
    singular: planeguard
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.healthyMembers
      name: Healthy
      type: string
    - jsonPath: .status.membersOut
      name: Out
      type: string
    - jsonPath: .status.conditions[?(@.type=="DrainAllowed")].status
      name: Drain-Allowed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].status
      name: Degraded
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Protected")].status
      name: Protected
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      priority: 1
      type: string
    - jsonPath: .status.version
      name: Version
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PlaneGuard configures the planeguard operator and reports what it sees. There is one, named cluster.
          Deleting it removes no guard and no pool; set managementState to Removed for that.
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
            description: spec says what to guard, and which virtual IP addresses to
              serve.
            properties:
              addressGrants:
                description: |-
                  addressGrants says which addresses the pools outside the operator's namespace may use. By default they may use
                  none. If you take a grant away, the namespace's pools and guests lose those addresses.
                items:
                  description: AddressGrant lets the pools of one namespace use some
                    addresses.
                  properties:
                    cidrs:
                      description: cidrs lists the address ranges, such as 198.51.100.128/28.
                        Write each with the first address of the range.
                      items:
                        maxLength: 49
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    namespace:
                      description: namespace is the namespace whose pools may use
                        the addresses.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - cidrs
                  - namespace
                  type: object
                maxItems: 255
                type: array
                x-kubernetes-list-map-keys:
                - namespace
                x-kubernetes-list-type: map
              defaultLoadBalancer:
                description: |-
                  defaultLoadBalancer makes the pools serve Services of type LoadBalancer that have no loadBalancerClass, besides
                  those of the class planeguard.dev/vip. Set it only if nothing else serves them. If you unset it, the Services
                  that have an address keep it.
                type: boolean
              excludedVirtualRouterIDs:
                description: |-
                  excludedVirtualRouterIDs lists VRRP router IDs that no pool may use. List those of the other VRRP routers on
                  the network. By default none is excluded.
                items:
                  description: RouterID is a VRRP virtual router ID. No two users
                    of one network may share one.
                  format: int32
                  maximum: 255
                  minimum: 1
                  type: integer
                maxItems: 255
                type: array
                x-kubernetes-list-type: set
              guards:
                description: |-
                  guards lists what to protect from drains. Each guard keeps a pod on every member node, under a
                  PodDisruptionBudget that lets one member be drained at a time. Removing an entry removes its pods and budget,
                  once any guard added in the same edit is Ready. By default nothing is guarded.
                items:
                  description: Guard runs a guard pod on every member node, under
                    one PodDisruptionBudget that lets one node be drained at a time.
                  properties:
                    activeProbe:
                      description: |-
                        activeProbe makes the operator probe the operands itself, so that it notices a death that the member's
                        kubelet cannot report. It is on by default.
                      type: boolean
                    alwaysCordoned:
                      description: |-
                        alwaysCordoned gives cordoned members a guard too. A member that has been drained is then back when it has
                        rebooted, is uncordoned, or has a new value of the annotation planeguard.dev/returned.
                      type: boolean
                    command:
                      description: command replaces the image's own command. It must
                        keep running until it gets SIGTERM.
                      items:
                        maxLength: 4096
                        type: string
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: atomic
                    degradedAfterSeconds:
                      description: |-
                        degradedAfterSeconds is how long a temporary fault may last before Degraded is set.
                        The default is 60. An operand that is down gets ten times as long.
                      format: int32
                      maximum: 86400
                      minimum: 1
                      type: integer
                    etcd:
                      description: etcd is for an etcd that the preset cannot find,
                        or cannot read in full, at its metrics port, and for its care.
                      properties:
                        care:
                          description: care is what the member agents do unattended.
                            It needs hostCertificates, which then default to the preset's
                            own.
                          items:
                            description: EtcdCare is one kind of work on etcd.
                            enum:
                            - Defragment
                            - RemoveStaleMembers
                            - RecoverSpace
                            type: string
                          maxItems: 3
                          type: array
                          x-kubernetes-list-type: set
                        endpoint:
                          description: |-
                            endpoint is the URL of etcd on the member itself. With hostCertificates it is the client port, by default
                            https://127.0.0.1:2379. Without them it is a port that serves etcd's metrics to anyone.
                          maxLength: 1024
                          type: string
                          x-kubernetes-validations:
                          - message: must be one URL with a port and no path, such
                              as https://127.0.0.1:2379
                            rule: self.matches('^https?://[^/, ]+:[0-9]+/?$')
                        external:
                          description: external says that etcd runs on no member,
                            so that only the other operands are counted.
                          type: boolean
                        hostCertificates:
                          description: |-
                            hostCertificates lets the member agent list etcd's members. It then runs as root, with these three files
                            mounted read-only, and could read every Secret.
                          properties:
                            ca:
                              description: ca is the authority that signed etcd's
                                certificate.
                              maxLength: 1024
                              pattern: ^/
                              type: string
                            cert:
                              description: cert is a client certificate that etcd
                                accepts.
                              maxLength: 1024
                              pattern: ^/
                              type: string
                            key:
                              description: key is the key of cert.
                              maxLength: 1024
                              pattern: ^/
                              type: string
                          required:
                          - ca
                          - cert
                          - key
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: external cannot be set with endpoint or hostCertificates
                        rule: '!has(self.external) || !self.external || !has(self.endpoint)
                          && !has(self.hostCertificates)'
                      - message: external cannot be set with care
                        rule: '!has(self.external) || !self.external || !has(self.care)
                          || size(self.care) == 0'
                    expectedMembers:
                      description: |-
                        expectedMembers is how many members there should be. The budget then keeps at least one fewer than this,
                        even if the Node of a dead member is deleted.
                      format: int32
                      maximum: 1000
                      minimum: 1
                      type: integer
                    fleetLockPort:
                      description: |-
                        fleetLockPort makes the member agent serve the FleetLock protocol there, on 127.0.0.1 of each member. Any program
                        on the member can then take that member's maintenance lock, with no credential.
                      format: int32
                      maximum: 65535
                      minimum: 1024
                      type: integer
                    hostNetwork:
                      description: hostNetwork lets the guard pods start while the
                        pod network is broken. It is on by default with a preset.
                      type: boolean
                    image:
                      description: |-
                        image runs in each guard container, as user 65532, and only has to wait for SIGTERM.
                        The default is the operator's own.
                      maxLength: 1024
                      type: string
                    imagePullSecrets:
                      description: imagePullSecrets names Secrets in the guard's namespace.
                      items:
                        description: |-
                          LocalObjectReference contains enough information to let you locate the
                          referenced object inside the same namespace.
                        properties:
                          name:
                            default: ""
                            description: |-
                              Name of the referent.
                              This field is effectively required, but due to backwards compatibility is
                              allowed to be empty. Instances of this type with an empty value here are
                              almost certainly wrong.
                              More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                            type: string
                        type: object
                        x-kubernetes-map-type: atomic
                      maxItems: 8
                      type: array
                      x-kubernetes-list-type: atomic
                    memberAgentPort:
                      description: |-
                        memberAgentPort is where the member agent listens, on 127.0.0.1 of each member. The default lies between 19000
                        and 19999, and follows from the guard's namespace and name.
                      format: int32
                      maximum: 65535
                      minimum: 1024
                      type: integer
                    memberAgentResources:
                      description: |-
                        memberAgentResources are those of a preset's member agent. The defaults are requests of 20m and 32Mi, and limits
                        of one CPU and 256Mi. A lower CPU limit can make healthy members look silent.
                      properties:
                        limits:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: limits are as in a pod. A default request that
                            is higher is lowered.
                          type: object
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: requests are as in a pod. A default limit that
                            is lower is raised.
                          type: object
                      type: object
                    minReadySeconds:
                      description: minReadySeconds is how long every guard must have
                        been Ready before a rollout goes on. The default is 10.
                      format: int32
                      maximum: 86400
                      minimum: 1
                      type: integer
                    name:
                      description: name identifies the guard. Its pods are called
                        <name>-guard-<node>, and its budget <name>-guard-pdb.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: |-
                        namespace is where the operands run, and where the guard's own objects go. With a preset it is kube-system
                        by default.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeSelectors:
                      description: |-
                        nodeSelectors picks the members, which are the nodes that match any one selector. The default is nodes labelled
                        node-role.kubernetes.io/control-plane or node-role.kubernetes.io/master and, with a preset, those
                        labelled node-role.kubernetes.io/etcd.
                      items:
                        description: |-
                          A label selector is a label query over a set of resources. The result of matchLabels and
                          matchExpressions are ANDed. An empty label selector matches all objects. A null
                          label selector matches no objects.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            maxItems: 128
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            maxProperties: 128
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                      maxItems: 8
                      type: array
                      x-kubernetes-list-type: atomic
                      x-kubernetes-validations:
                      - message: 'each key of matchLabels must be a label key: at
                          most 63 letters, digits, dashes, underscores and dots, with
                          a letter or digit at each end, after an optional prefix
                          such as example.com/'
                        optionalOldSelf: true
                        rule: oldSelf.hasValue() && oldSelf.value() == self || self.all(s,
                          !has(s.matchLabels) || s.matchLabels.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')))
                      - message: in matchExpressions, In and NotIn need values, and
                          Exists and DoesNotExist take none
                        optionalOldSelf: true
                        rule: oldSelf.hasValue() && oldSelf.value() == self || self.all(s,
                          !has(s.matchExpressions) || s.matchExpressions.all(e, (e.operator
                          == 'In' || e.operator == 'NotIn') == (has(e.values) && size(e.values)
                          > 0)))
                    operands:
                      description: operands are the programs to protect, where no
                        preset is given. A member is healthy when all of them are.
                      items:
                        description: Operand is one program that runs on every member.
                        properties:
                          name:
                            description: name identifies the operand. It is also the
                              name of the guard container that probes it.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          probe:
                            description: probe tells whether the operand is healthy.
                            properties:
                              failureThreshold:
                                description: failureThreshold is how many probes must
                                  fail in a row for the member to be unhealthy. The
                                  default is 2.
                                format: int32
                                minimum: 1
                                type: integer
                              host:
                                description: 'host is the address to probe: the operand
                                  pod''s (PodIP, the default), the node''s (NodeIP),
                                  or Loopback.'
                                enum:
                                - PodIP
                                - NodeIP
                                - Loopback
                                type: string
                              path:
                                description: path is the path of the URL. The default
                                  is /healthz.
                                maxLength: 1024
                                type: string
                              periodSeconds:
                                description: periodSeconds is the time between two
                                  probes. The default is 1.
                                format: int32
                                minimum: 1
                                type: integer
                              port:
                                description: port is where the operand listens.
                                format: int32
                                maximum: 65535
                                minimum: 1
                                type: integer
                              scheme:
                                description: scheme is HTTP or HTTPS (the default).
                                  The certificate is not checked.
                                enum:
                                - HTTP
                                - HTTPS
                                type: string
                              successThreshold:
                                description: successThreshold is how many probes must
                                  pass in a row for it to be healthy again. The default
                                  is 1.
                                format: int32
                                minimum: 1
                                type: integer
                              timeoutSeconds:
                                description: timeoutSeconds is how long a probe may
                                  take before it fails. The default is 3.
                                format: int32
                                minimum: 1
                                type: integer
                            required:
                            - port
                            type: object
                          selector:
                            description: selector finds the operand's pods. A program
                              that runs outside Kubernetes needs none.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
                                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                      type: string
                                    operator:
                                      description: |-
                                        operator represents a key's relationship to a set of values.
                                        Valid operators are In, NotIn, Exists and DoesNotExist.
                                      enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                      type: string
                                    values:
                                      description: |-
                                        values is an array of string values. If the operator is In or NotIn,
                                        the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                        the values array must be empty. This array is replaced during a strategic
                                        merge patch.
                                      items:
                                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                        type: string
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - key
                                  - operator
                                  type: object
                                maxItems: 128
                                type: array
                                x-kubernetes-list-type: atomic
                              matchLabels:
                                additionalProperties:
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                  type: string
                                description: |-
                                  matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                  map is equivalent to an element of matchExpressions, whose key field is "key", the
                                  operator is "In", and the values array contains only "value". The requirements are ANDed.
                                maxProperties: 128
                                type: object
                            type: object
                            x-kubernetes-map-type: atomic
                            x-kubernetes-validations:
                            - message: 'each key of matchLabels must be a label key:
                                at most 63 letters, digits, dashes, underscores and
                                dots, with a letter or digit at each end, after an
                                optional prefix such as example.com/'
                              optionalOldSelf: true
                              rule: oldSelf.hasValue() && oldSelf.value() == self
                                || !has(self.matchLabels) || self.matchLabels.all(k,
                                k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                            - message: in matchExpressions, In and NotIn need values,
                                and Exists and DoesNotExist take none
                              optionalOldSelf: true
                              rule: oldSelf.hasValue() && oldSelf.value() == self
                                || !has(self.matchExpressions) || self.matchExpressions.all(e,
                                (e.operator == 'In' || e.operator == 'NotIn') == (has(e.values)
                                && size(e.values) > 0))
                        required:
                        - name
                        - probe
                        type: object
                        x-kubernetes-validations:
                        - message: selector is required unless probe.host is NodeIP
                            or Loopback
                          rule: has(self.selector) || !has(self.probe) || (has(self.probe.host)
                            && self.probe.host != 'PodIP')
                      maxItems: 16
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    ownedByNode:
                      description: |-
                        ownedByNode makes each Node the controller of its guard, in place of the budget.
                        Some drain tools take such a pod for a static one and skip it.
                      type: boolean
                    preset:
                      description: |-
                        preset is a ready-made list of operands: etcd, kube-apiserver, kube-controller-manager and kube-scheduler, as
                        that installer runs them. It runs the member agent, which checks them on each member and asks etcd for its
                        voters. It also turns on hostNetwork.
                      enum:
                      - Kubeadm
                      - RKE2
                      - K3s
                      type: string
                    resources:
                      description: |-
                        resources are those of each guard container. The defaults are requests of 10m and 5Mi, and limits of 250m and
                        64Mi.
                      properties:
                        limits:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: limits are as in a pod. A default request that
                            is higher is lowered.
                          type: object
                        requests:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: requests are as in a pod. A default limit that
                            is lower is raised.
                          type: object
                      type: object
                    unhealthyPodEvictionPolicy:
                      description: |-
                        unhealthyPodEvictionPolicy defaults to IfHealthyBudget: an unhealthy member can be drained only while all
                        the others are healthy. AlwaysAllow lets any unhealthy member be drained, which does not suit a quorum,
                        and so cannot be set with a preset.
                      enum:
                      - IfHealthyBudget
                      - AlwaysAllow
                      type: string
                    userNamespace:
                      description: 'userNamespace sets hostUsers: false on the guards.
                        The runtime must support it, and it excludes hostNetwork.'
                      type: boolean
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: set either preset or operands
                    rule: has(self.preset) != has(self.operands)
                  - message: namespace is required without a preset
                    rule: has(self.preset) || has(self.__namespace__)
                  - message: etcd and memberAgentPort need a preset
                    rule: has(self.preset) || !has(self.etcd) && !has(self.memberAgentPort)
                  - message: fleetLockPort needs a preset
                    rule: has(self.preset) || !has(self.fleetLockPort)
                  - message: unhealthyPodEvictionPolicy cannot be AlwaysAllow with
                      a preset, since it would skip the count of etcd's votes; a member
                      that is down can go without it
                    rule: '!has(self.preset) || !has(self.unhealthyPodEvictionPolicy)
                      || self.unhealthyPodEvictionPolicy != ''AlwaysAllow'''
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              loadBalancerClasses:
                description: |-
                  loadBalancerClasses lists more values of loadBalancerClass whose Services the pools serve, such as that of a load
                  balancer that they replace. If you remove one, the Services that have an address keep it.
                items:
                  maxLength: 317
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: set
              logLevel:
                default: Normal
                description: |-
                  logLevel is an intent based logging for an overall component.  It does not give fine grained control, but it is a
                  simple way to manage coarse grained logging choices that operators have to interpret for their operands.

                  Valid values are: "Normal", "Debug", "Trace", "TraceAll".
                  Defaults to "Normal".
                enum:
                - ""
                - Normal
                - Debug
                - Trace
                - TraceAll
                type: string
              managementState:
                description: managementState indicates whether and how the operator
                  should manage the component
                pattern: ^(Managed|Unmanaged|Force|Removed)$
                type: string
              observedConfig:
                description: |-
                  observedConfig holds a sparse config that controller has observed from the cluster state.  It exists in spec because
                  it is an input to the level for the operator
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              operatorLogLevel:
                default: Normal
                description: |-
                  operatorLogLevel is an intent based logging for the operator itself.  It does not give fine grained control, but it is a
                  simple way to manage coarse grained logging choices that operators have to interpret for themselves.

                  Valid values are: "Normal", "Debug", "Trace", "TraceAll".
                  Defaults to "Normal".
                enum:
                - ""
                - Normal
                - Debug
                - Trace
                - TraceAll
                type: string
              unsupportedConfigOverrides:
                description: |-
                  unsupportedConfigOverrides overrides the final configuration that was computed by the operator.
                  Red Hat does not support the use of this field.
                  Misuse of this field could lead to unexpected behavior or conflict with other configuration options.
                  Seek guidance from the Red Hat support before using this field.
                  Use of this property blocks cluster upgrades, it must be removed before upgrading your cluster.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              virtualIPPools:
                description: |-
                  virtualIPPools lists VirtualIPPools for the operator to create and update in its own namespace.
                  Removing an entry deletes its pool. By default there are none.
                items:
                  description: ManagedPool is a VirtualIPPool that the operator keeps.
                  properties:
                    name:
                      description: name is the name of the VirtualIPPool.
                      maxLength: 50
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    spec:
                      description: spec is the spec of the VirtualIPPool. It cannot
                        have a controlPlaneEndpoint.
                      properties:
                        addresses:
                          description: |-
                            addresses are virtual IPs for servers on the nodes themselves. Each entry is an IPv4 or IPv6 address, a range
                            such as 198.51.100.200-198.51.100.203, or a CIDR. Each address uses one of the cluster's 255 VRRP router IDs.
                          items:
                            maxLength: 96
                            type: string
                          maxItems: 255
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                          x-kubernetes-validations:
                          - message: each entry must be a unicast address, a range
                              or a CIDR
                            messageExpression: 'self.map(a, !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"),
                              ''%s %s''.format([strings.quote(a), a.trim().matches("^$")
                              ? "is empty; give an address, or remove the entry" :
                              a.trim().matches("://") ? "is a URL; give only the IP
                              address" : a.trim().matches("^([0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F.:]*)
                              *- *[0-9a-fA-F.:]+$") ? "is not a whole range; write
                              both ends in full, as in 198.51.100.200-198.51.100.203"
                              : a.trim().matches("[,; ]") ? "is a list; give each
                              address as an entry of its own" : a.trim().matches("/")
                              ? "is not a CIDR, such as 198.51.100.200/30" : a.trim().matches("%")
                              ? "has a zone; remove it, and name the interface in
                              the field interface" : a.trim().matches("(^[0-9]+[.][0-9.]+|]):[0-9]+$")
                              ? "has a port; give only the IP address" : a.trim().matches("\\[")
                              ? "is in brackets; remove them" : a.trim().matches("^([-a-zA-Z0-9]+[.])*[a-zA-Z][-a-zA-Z0-9]*[.]?(:[0-9]+)?$")
                              ? "is a hostname; give the IP address" : "is not an
                              IPv4 or IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                            optionalOldSelf: true
                            rule: oldSelf.hasValue() && oldSelf.value() == self ||
                              !self.exists(a, !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"))
                          - message: each entry must be a unicast address, a range
                              or a CIDR
                            messageExpression: 'self.map(a, a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"),
                              ''%s %s''.format([strings.quote(a), a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d")
                              ? "has a leading zero, which some programs read as octal;
                              remove it" : a.trim().matches("(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}")
                              ? "is not an IPv4 or IPv6 address, such as 198.51.100.10
                              or 2001:db8::10" : a.trim().matches("^[\\d.]+/(3[3-9]|[4-9]\\d)$")
                              ? "is not a CIDR, such as 198.51.100.200/30" : "is not
                              an IPv4 or IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                            optionalOldSelf: true
                            rule: oldSelf.hasValue() && oldSelf.value() == self ||
                              !self.exists(a, a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"))
                          - message: each entry must be a unicast address, a range
                              or a CIDR
                            messageExpression: 'self.map(a, a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"),
                              ''%s %s''.format([strings.quote(a), a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)")
                              ? "is a loopback, multicast, link-local, broadcast or
                              unspecified address; use one from the nodes'' subnet"
                              : "is not an IPv4 or IPv6 address, such as 198.51.100.10
                              or 2001:db8::10"]))[0]'
                            optionalOldSelf: true
                            rule: oldSelf.hasValue() && oldSelf.value() == self ||
                              !self.exists(a, a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"))
                          - message: each entry must be a unicast address, a range
                              or a CIDR
                            messageExpression: 'self.map(a, a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"),
                              ''%s %s''.format([strings.quote(a), a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$")
                              ? "could mean one address or its whole subnet; leave
                              out the prefix length, or give the subnet''s first address"
                              : "is not an IPv4 or IPv6 address, such as 198.51.100.10
                              or 2001:db8::10"]))[0]'
                            optionalOldSelf: true
                            rule: oldSelf.hasValue() && oldSelf.value() == self ||
                              !self.exists(a, a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"))
                        advertIntervalMilliseconds:
                          description: |-
                            advertIntervalMilliseconds is how often the node that serves an address tells the others that it is alive.
                            A failover takes about three intervals. The default is 100.
                          format: int32
                          maximum: 10000
                          minimum: 20
                          multipleOf: 10
                          type: integer
                        controlPlaneEndpoint:
                          description: |-
                            controlPlaneEndpoint lets a GuestCluster name this pool in its infrastructureRef. Its host must be one of
                            addresses, and its port is where the guest's API server listens on the pool's nodes. It cannot be changed later.
                          properties:
                            host:
                              description: host is the IP address or DNS name of the
                                API server.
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
                        healthcheck:
                          description: |-
                            healthcheck is run on each node, and the addresses move to nodes that pass it. If no node passes, the addresses
                            are still served. By default there is no check.
                          properties:
                            failureThreshold:
                              description: failureThreshold is how many failures in
                                a row make a node unhealthy. The default is 2.
                              format: int32
                              maximum: 1000
                              minimum: 1
                              type: integer
                            httpGet:
                              description: |-
                                httpGet sends a request, and passes on a status from 200 to 399. It follows no redirect and checks no
                                certificate. A server that answers 401 or 403 ranks between one that passes and one that fails. Set either
                                httpGet or tcpSocket.
                              properties:
                                host:
                                  description: 'host is the address to connect to:
                                    NodeIP for the node''s own, or Loopback. The default
                                    is NodeIP.'
                                  enum:
                                  - NodeIP
                                  - Loopback
                                  type: string
                                path:
                                  description: path is the URL's path, and may include
                                    a query. The default is /healthz.
                                  maxLength: 1024
                                  type: string
                                port:
                                  description: port is the port to connect to.
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                                scheme:
                                  description: scheme is HTTP or HTTPS. The default
                                    is HTTPS.
                                  enum:
                                  - HTTP
                                  - HTTPS
                                  type: string
                              required:
                              - port
                              type: object
                            periodMilliseconds:
                              description: periodMilliseconds is the time between
                                checks. The default is 100.
                              format: int32
                              maximum: 60000
                              minimum: 50
                              type: integer
                            successThreshold:
                              description: successThreshold is how many passes in
                                a row make a node healthy again. The default is 10.
                              format: int32
                              maximum: 1000
                              minimum: 1
                              type: integer
                            tcpSocket:
                              description: tcpSocket passes if a TCP connection opens.
                              properties:
                                host:
                                  description: 'host is the address to connect to:
                                    NodeIP for the node''s own, or Loopback. The default
                                    is NodeIP.'
                                  enum:
                                  - NodeIP
                                  - Loopback
                                  type: string
                                port:
                                  description: port is the port to connect to.
                                  format: int32
                                  maximum: 65535
                                  minimum: 1
                                  type: integer
                              required:
                              - port
                              type: object
                            timeoutMilliseconds:
                              description: timeoutMilliseconds is how long a check
                                may take. The default is 2000.
                              format: int32
                              maximum: 60000
                              minimum: 50
                              type: integer
                          type: object
                          x-kubernetes-validations:
                          - message: set either httpGet or tcpSocket
                            rule: has(self.httpGet) != has(self.tcpSocket)
                        interface:
                          description: |-
                            interface is the name of the network interface that gets the addresses, and is the same on every node.
                            By default each address goes to the interface whose subnet contains it.
                          pattern: ^[a-zA-Z0-9][-a-zA-Z0-9_.]{0,14}$
                          type: string
                        nodeSelector:
                          additionalProperties:
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          description: |-
                            nodeSelector has the labels of the nodes that may serve the addresses. It may select at most 64 nodes.
                            The default is every node whose taints are tolerated.
                          maxProperties: 16
                          type: object
                          x-kubernetes-map-type: atomic
                          x-kubernetes-validations:
                          - message: each key must be a label key
                            messageExpression: self.map(k, !k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'),
                              '%s is not a label key; use at most 63 letters, digits,
                              dashes, underscores and dots, with a letter or digit
                              at each end, after an optional prefix such as example.com/'.format([strings.quote(k)]))[0]
                            optionalOldSelf: true
                            rule: oldSelf.hasValue() && oldSelf.value() == self ||
                              self.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                        resources:
                          description: |-
                            resources are those of each agent. The defaults are requests of 100m and 48Mi, and limits of two CPUs and 256Mi.
                            A lower CPU limit can make healthy nodes look dead.
                          properties:
                            limits:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                              description: limits are as in a pod. A default request
                                that is higher is lowered.
                              type: object
                            requests:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                x-kubernetes-int-or-string: true
                              description: requests are as in a pod. A default limit
                                that is lower is raised.
                              type: object
                          type: object
                        services:
                          description: services has the addresses that the pool gives
                            to Services of type LoadBalancer.
                          properties:
                            addresses:
                              description: |-
                                addresses are IPv4 or IPv6 addresses, ranges and CIDRs. If you remove one that a Service has, the Service keeps
                                it. At most 4096 of a pool's addresses can be in use.
                              items:
                                maxLength: 96
                                type: string
                              maxItems: 64
                              minItems: 1
                              type: array
                              x-kubernetes-list-type: atomic
                              x-kubernetes-validations:
                              - message: each entry must be a unicast address, a range
                                  or a CIDR
                                messageExpression: 'self.map(a, !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"),
                                  ''%s %s''.format([strings.quote(a), a.trim().matches("^$")
                                  ? "is empty; give an address, or remove the entry"
                                  : a.trim().matches("://") ? "is a URL; give only
                                  the IP address" : a.trim().matches("^([0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F.:]*)
                                  *- *[0-9a-fA-F.:]+$") ? "is not a whole range; write
                                  both ends in full, as in 198.51.100.200-198.51.100.203"
                                  : a.trim().matches("[,; ]") ? "is a list; give each
                                  address as an entry of its own" : a.trim().matches("/")
                                  ? "is not a CIDR, such as 198.51.100.200/30" : a.trim().matches("%")
                                  ? "has a zone; remove it, and name the interface
                                  in the field interface" : a.trim().matches("(^[0-9]+[.][0-9.]+|]):[0-9]+$")
                                  ? "has a port; give only the IP address" : a.trim().matches("\\[")
                                  ? "is in brackets; remove them" : a.trim().matches("^([-a-zA-Z0-9]+[.])*[a-zA-Z][-a-zA-Z0-9]*[.]?(:[0-9]+)?$")
                                  ? "is a hostname; give the IP address" : "is not
                                  an IPv4 or IPv6 address, such as 198.51.100.10 or
                                  2001:db8::10"]))[0]'
                                optionalOldSelf: true
                                rule: oldSelf.hasValue() && oldSelf.value() == self
                                  || !self.exists(a, !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"))
                              - message: each entry must be a unicast address, a range
                                  or a CIDR
                                messageExpression: 'self.map(a, a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"),
                                  ''%s %s''.format([strings.quote(a), a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d")
                                  ? "has a leading zero, which some programs read
                                  as octal; remove it" : a.trim().matches("(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}")
                                  ? "is not an IPv4 or IPv6 address, such as 198.51.100.10
                                  or 2001:db8::10" : a.trim().matches("^[\\d.]+/(3[3-9]|[4-9]\\d)$")
                                  ? "is not a CIDR, such as 198.51.100.200/30" : "is
                                  not an IPv4 or IPv6 address, such as 198.51.100.10
                                  or 2001:db8::10"]))[0]'
                                optionalOldSelf: true
                                rule: oldSelf.hasValue() && oldSelf.value() == self
                                  || !self.exists(a, a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"))
                              - message: each entry must be a unicast address, a range
                                  or a CIDR
                                messageExpression: 'self.map(a, a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"),
                                  ''%s %s''.format([strings.quote(a), a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)")
                                  ? "is a loopback, multicast, link-local, broadcast
                                  or unspecified address; use one from the nodes''
                                  subnet" : "is not an IPv4 or IPv6 address, such
                                  as 198.51.100.10 or 2001:db8::10"]))[0]'
                                optionalOldSelf: true
                                rule: oldSelf.hasValue() && oldSelf.value() == self
                                  || !self.exists(a, a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"))
                              - message: each entry must be a unicast address, a range
                                  or a CIDR
                                messageExpression: 'self.map(a, a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"),
                                  ''%s %s''.format([strings.quote(a), a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$")
                                  ? "could mean one address or its whole subnet; leave
                                  out the prefix length, or give the subnet''s first
                                  address" : "is not an IPv4 or IPv6 address, such
                                  as 198.51.100.10 or 2001:db8::10"]))[0]'
                                optionalOldSelf: true
                                rule: oldSelf.hasValue() && oldSelf.value() == self
                                  || !self.exists(a, a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"))
                            namespaceSelector:
                              description: |-
                                namespaceSelector picks the namespaces whose Services may get an address. The default is all. A pool outside the
                                operator's namespace serves only its own.
                              properties:
                                matchExpressions:
                                  description: matchExpressions is a list of label
                                    selector requirements. The requirements are ANDed.
                                  items:
                                    description: |-
                                      A label selector requirement is a selector that contains values, a key, and an operator that
                                      relates the key and values.
                                    properties:
                                      key:
                                        description: key is the label key that the
                                          selector applies to.
                                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                        type: string
                                      operator:
                                        description: |-
                                          operator represents a key's relationship to a set of values.
                                          Valid operators are In, NotIn, Exists and DoesNotExist.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        type: string
                                      values:
                                        description: |-
                                          values is an array of string values. If the operator is In or NotIn,
                                          the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                          the values array must be empty. This array is replaced during a strategic
                                          merge patch.
                                        items:
                                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                          type: string
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  maxItems: 128
                                  type: array
                                  x-kubernetes-list-type: atomic
                                matchLabels:
                                  additionalProperties:
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                    type: string
                                  description: |-
                                    matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                                    map is equivalent to an element of matchExpressions, whose key field is "key", the
                                    operator is "In", and the values array contains only "value". The requirements are ANDed.
                                  maxProperties: 128
                                  type: object
                              type: object
                              x-kubernetes-map-type: atomic
                            onlyOnRequest:
                              description: |-
                                onlyOnRequest gives an address only to a Service that names the pool, or asks for one of its addresses. It is
                                MetalLB's autoAssign set to false.
                              type: boolean
                          required:
                          - addresses
                          type: object
                        skipDuplicateCheck:
                          description: |-
                            skipDuplicateCheck takes an address even if another machine answers for it. Set it on a network that answers ARP
                            or NDP for the addresses itself, as a router with proxy ARP does.
                          type: boolean
                        staticPod:
                          description: |-
                            staticPod is the name of a static pod from planeguard vip-manifest. The pool then serves nothing itself. It
                            reports on that pod's addresses, and moves them off a node that is cordoned or locked. Only nodeSelector,
                            tolerations and resources apply, and the pool must be in the operator's namespace.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        tolerations:
                          description: tolerations let the agents run on tainted nodes,
                            such as the control plane's.
                          items:
                            description: |-
                              The pod this Toleration is attached to tolerates any taint that matches
                              the triple <key,value,effect> using the matching operator <operator>.
                            properties:
                              effect:
                                description: |-
                                  Effect indicates the taint effect to match. Empty means match all taint effects.
                                  When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                enum:
                                - ""
                                - NoSchedule
                                - PreferNoSchedule
                                - NoExecute
                                type: string
                              key:
                                description: |-
                                  Key is the taint key that the toleration applies to. Empty means match all taint keys.
                                  If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                                pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                type: string
                              operator:
                                description: |-
                                  Operator represents a key's relationship to the value.
                                  Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                                  Exists is equivalent to wildcard for value, so that a pod can
                                  tolerate all taints of a particular category.
                                  Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                                enum:
                                - ""
                                - Equal
                                - Exists
                                type: string
                              tolerationSeconds:
                                description: |-
                                  TolerationSeconds represents the period of time the toleration (which must be
                                  of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                                  it is not set, which means tolerate the taint forever (do not evict). Zero and
                                  negative values will be treated as 0 (evict immediately) by the system.
                                format: int64
                                type: integer
                              value:
                                description: |-
                                  Value is the taint value the toleration matches to.
                                  If the operator is Exists, the value should be empty, otherwise just a regular string.
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                type: string
                            type: object
                          maxItems: 32
                          type: array
                          x-kubernetes-list-type: atomic
                        transport:
                          description: |-
                            transport is how the nodes send VRRP adverts to each other. The default is Multicast. Use Unicast on a network
                            that drops multicast.
                          enum:
                          - Multicast
                          - Unicast
                          type: string
                        virtualRouterIDs:
                          description: |-
                            virtualRouterIDs overrides the choice of VRRP router IDs. By default an address gets its own last byte as
                            its ID if that is free, and otherwise the highest free ID.
                          properties:
                            excluded:
                              description: excluded are IDs that this pool must not
                                use. An address that has one of them gets another
                                ID.
                              items:
                                description: RouterID is a VRRP virtual router ID.
                                  No two users of one network may share one.
                                format: int32
                                maximum: 255
                                minimum: 1
                                type: integer
                              maxItems: 255
                              type: array
                              x-kubernetes-list-type: set
                            pinned:
                              description: pinned gives addresses a fixed ID.
                              items:
                                description: PinnedRouterID gives an address a fixed
                                  router ID.
                                properties:
                                  address:
                                    description: address is one of spec.addresses.
                                    maxLength: 45
                                    type: string
                                  id:
                                    description: id is the router ID that the address
                                      gets.
                                    format: int32
                                    maximum: 255
                                    minimum: 1
                                    type: integer
                                required:
                                - address
                                - id
                                type: object
                              maxItems: 255
                              type: array
                              x-kubernetes-list-map-keys:
                              - address
                              x-kubernetes-list-type: map
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: controlPlaneEndpoint.host must be one of the addresses,
                          spelled the same
                        rule: '!has(self.controlPlaneEndpoint) || has(self.addresses)
                          && self.controlPlaneEndpoint.host in self.addresses'
                      - message: set addresses, services or both, or else staticPod
                        rule: (has(self.addresses) || has(self.services)) != has(self.staticPod)
                  required:
                  - name
                  - spec
                  type: object
                  x-kubernetes-validations:
                  - message: controlPlaneEndpoint is only for a guest's pool
                    rule: '!has(self.spec.controlPlaneEndpoint)'
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
          status:
            description: |-
              status is what the operator last saw. The conditions Available, Degraded, Progressing, Upgradeable,
              Protected and DrainAllowed each sum up the conditions whose types end in that word.
            properties:
              conditions:
                description: conditions is a list of conditions and their status
                items:
                  description: OperatorCondition is just the standard condition fields.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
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
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              generations:
                description: generations are used to determine when an item needs
                  to be reconciled or has changed in a way that needs a reaction.
                items:
                  description: GenerationStatus keeps track of the generation for
                    a given resource so that decisions about forced updates can be
                    made.
                  properties:
                    group:
                      description: group is the group of the thing you're tracking
                      type: string
                    hash:
                      description: hash is an optional field set for resources without
                        generation that are content sensitive like secrets and configmaps
                      type: string
                    lastGeneration:
                      description: lastGeneration is the last generation of the workload
                        controller involved
                      format: int64
                      type: integer
                    name:
                      description: name is the name of the thing you're tracking
                      type: string
                    namespace:
                      description: namespace is where the thing you're tracking is
                      type: string
                    resource:
                      description: resource is the resource type of the thing you're
                        tracking
                      type: string
                  required:
                  - group
                  - name
                  - namespace
                  - resource
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - group
                - resource
                - namespace
                - name
                x-kubernetes-list-type: map
              guards:
                description: guards has an entry for each guard of spec.guards, and
                  for each that has left it and is still to be removed.
                items:
                  description: GuardStatus is the state of one guard.
                  properties:
                    blockedBy:
                      description: blockedBy says what refuses drains even while every
                        member is healthy.
                      type: string
                    certificates:
                      description: certificates has those that the member agents have
                        read.
                      items:
                        description: CertificateStatus says when one of a member's
                          certificates expires.
                        properties:
                          awaitsRestart:
                            description: |-
                              awaitsRestart is true if name is an operand which has not restarted since its certificates were renewed. notAfter
                              is then that of the old ones.
                            type: boolean
                          name:
                            description: name is that of the operand that serves the
                              certificate, or such as etcd-peer or ca.
                            type: string
                          node:
                            description: node is the member's name.
                            type: string
                          notAfter:
                            description: notAfter is when it expires.
                            format: date-time
                            type: string
                        required:
                        - name
                        - node
                        - notAfter
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    etcd:
                      description: etcd is set once a member agent has read etcd.
                      properties:
                        alarms:
                          description: alarms are those that etcd has raised, such
                            as NOSPACE.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        members:
                          description: members are the voters and learners.
                          items:
                            description: EtcdMemberStatus is one voter or learner.
                            properties:
                              down:
                                description: down is true if it is known to have failed,
                                  or never to have started.
                                type: boolean
                              id:
                                description: id is in hexadecimal, as etcdctl prints
                                  it.
                                type: string
                              inUseBytes:
                                description: inUseBytes is what a defragmentation
                                  would leave of that.
                                format: int64
                                type: integer
                              leader:
                                description: leader is true if it leads.
                                type: boolean
                              learner:
                                description: learner is true if it is known to have
                                  no vote.
                                type: boolean
                              name:
                                description: name is known only with hostCertificates.
                                type: string
                              node:
                                description: node is the guard's member that it is
                                  known to run on.
                                type: string
                              quotaBytes:
                                description: quotaBytes is the size at which etcd
                                  takes no more writes.
                                format: int64
                                type: integer
                              sizeBytes:
                                description: sizeBytes is the size of its database's
                                  file, to within a hundredth of the quota.
                                format: int64
                                type: integer
                            required:
                            - id
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                      type: object
                    locks:
                      description: |-
                        locks are the members' turns to be out, of every kind, and the requests for them, in the order in which they
                        were asked for.
                      items:
                        description: LockStatus is a member's turn to be out, or the
                          request for it.
                        properties:
                          grantedAt:
                            description: grantedAt is not set for a request.
                            format: date-time
                            type: string
                          kind:
                            description: kind is Lock for a maintenance lock, and
                              otherwise Drain, Rollout or Release.
                            type: string
                          node:
                            description: node is the name of the member's Node.
                            type: string
                          owner:
                            description: owner is the name that the caller gave.
                            type: string
                          phase:
                            description: |-
                              phase is Waiting until the other members can do without this one, and Preparing while its virtual IPs move away.
                              It is Granted while the owner may take the member down, and Ended until the member is back.
                            type: string
                          reason:
                            description: reason is what the caller said the lock is
                              for.
                            type: string
                          waitingFor:
                            description: waitingFor says why the turn is not granted,
                              or not over.
                            type: string
                        required:
                        - node
                        - owner
                        - phase
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    members:
                      description: members are the nodes that the guard covers.
                      items:
                        description: MemberStatus is the state of one member.
                        properties:
                          cordoned:
                            description: cordoned is true if the node is unschedulable.
                            type: boolean
                          explanation:
                            description: explanation gives all the grounds, for people.
                            type: string
                          guarded:
                            description: guarded is true if the node has a guard pod
                              that a drain has to ask about.
                            type: boolean
                          healthy:
                            description: 'healthy is true if the member is in service:
                              its operands pass their probes, and it has no turn.'
                            type: boolean
                          mayDisrupt:
                            description: mayDisrupt is true if the other members can
                              do without this one now.
                            type: boolean
                          message:
                            description: message says why the member is not healthy.
                            type: string
                          node:
                            description: node is the name of the member's Node.
                            type: string
                          reason:
                            description: reason is the first ground for mayDisrupt,
                              in one word.
                            type: string
                          rebootProblem:
                            description: rebootProblem says why a reboot would not
                              wait for its turn although that unit runs.
                            type: string
                          rebootUnit:
                            description: rebootUnit is true if planeguard-reboot.service
                              runs on the node. It is not set while no member agent
                              answers.
                            type: boolean
                          state:
                            description: state is InService, Down (not known to be
                              healthy), Leaving (its turn is being prepared), Out
                              or Returning.
                            type: string
                          unknown:
                            description: unknown is true if mayDisrupt is false only
                              because the guard cannot see whether that would be safe.
                            type: boolean
                        required:
                        - node
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    minAvailable:
                      description: minAvailable is how many members the budget keeps.
                      format: int32
                      type: integer
                    name:
                      description: name is the guard's name.
                      type: string
                    namespace:
                      description: namespace is where the guard's pods and budget
                        are.
                      type: string
                    operands:
                      description: operands has each operand of each member that has
                        a member agent.
                      items:
                        description: OperandStatus is what a member's agent says of
                          one operand.
                        properties:
                          healthy:
                            description: healthy is not set while the agent does not
                              answer.
                            type: boolean
                          name:
                            description: name is the operand's.
                            type: string
                          node:
                            description: node is the name of the member's Node.
                            type: string
                        required:
                        - name
                        - node
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    successors:
                      description: successors is set on a guard that has been taken
                        out of the spec. The guard stays until these ones are Ready.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    unchecked:
                      description: unchecked says where the member agents do not check
                        evictions.
                      type: string
                    unverified:
                      description: unverified says what the guard cannot see. While
                        it is set, no drain is known to be safe.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              healthyMembers:
                description: healthyMembers says how many of the guards' members are
                  in service, as in 2/3. It is for people.
                type: string
              latestAvailableRevision:
                description: latestAvailableRevision is the deploymentID of the most
                  recent deployment
                format: int32
                type: integer
                x-kubernetes-validations:
                - message: must only increase
                  rule: self >= oldSelf
              membersOut:
                description: membersOut names the others, each with a word for why.
                  It is for people.
                type: string
              observedGeneration:
                description: observedGeneration is the last generation change you've
                  dealt with
                format: int64
                type: integer
              readyReplicas:
                description: readyReplicas indicates how many replicas are ready and
                  at the desired state
                format: int32
                type: integer
              version:
                description: version is the level this availability applies to
                type: string
              virtualIPPools:
                description: virtualIPPools gives the addresses that each pool of
                  spec.virtualIPPools serves.
                items:
                  description: ManagedPoolStatus lists a pool's addresses, for certificates
                    and DNS.
                  properties:
                    addresses:
                      description: addresses lists what the pool serves, in canonical
                        spelling. An address that was refused is left out.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: name is the name of the VirtualIPPool.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
        type: object
        x-kubernetes-validations:
        - message: metadata.name must be cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    cluster.x-k8s.io/v1beta2: v1alpha1
  name: virtualippools.planeguard.dev
spec:
  group: planeguard.dev
  names:
    kind: VirtualIPPool
    listKind: VirtualIPPoolList
    plural: virtualippools
    shortNames:
    - vipp
    singular: virtualippool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: The first address
      jsonPath: .status.addresses[0].address
      name: Address
      type: string
    - description: The node that serves the first address
      jsonPath: .status.addresses[0].holder
      name: Holder
      type: string
    - description: The addresses that Services have
      jsonPath: .status.services.assigned
      name: Services
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          VirtualIPPool keeps each of its addresses on one of a set of nodes, and moves it when that node fails.
          Its agents run in the operator's namespace.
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
            description: |-
              spec says which addresses to serve, and on which nodes. If the operator refuses an edit, the Configured
              condition says why, and the last accepted spec stays in force.
            properties:
              addresses:
                description: |-
                  addresses are virtual IPs for servers on the nodes themselves. Each entry is an IPv4 or IPv6 address, a range
                  such as 198.51.100.200-198.51.100.203, or a CIDR. Each address uses one of the cluster's 255 VRRP router IDs.
                items:
                  maxLength: 96
                  type: string
                maxItems: 255
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: each entry must be a unicast address, a range or a CIDR
                  messageExpression: 'self.map(a, !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"),
                    ''%s %s''.format([strings.quote(a), a.trim().matches("^$") ? "is
                    empty; give an address, or remove the entry" : a.trim().matches("://")
                    ? "is a URL; give only the IP address" : a.trim().matches("^([0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F.:]*)
                    *- *[0-9a-fA-F.:]+$") ? "is not a whole range; write both ends
                    in full, as in 198.51.100.200-198.51.100.203" : a.trim().matches("[,;
                    ]") ? "is a list; give each address as an entry of its own" :
                    a.trim().matches("/") ? "is not a CIDR, such as 198.51.100.200/30"
                    : a.trim().matches("%") ? "has a zone; remove it, and name the
                    interface in the field interface" : a.trim().matches("(^[0-9]+[.][0-9.]+|]):[0-9]+$")
                    ? "has a port; give only the IP address" : a.trim().matches("\\[")
                    ? "is in brackets; remove them" : a.trim().matches("^([-a-zA-Z0-9]+[.])*[a-zA-Z][-a-zA-Z0-9]*[.]?(:[0-9]+)?$")
                    ? "is a hostname; give the IP address" : "is not an IPv4 or IPv6
                    address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                    !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"))
                - message: each entry must be a unicast address, a range or a CIDR
                  messageExpression: 'self.map(a, a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"),
                    ''%s %s''.format([strings.quote(a), a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d")
                    ? "has a leading zero, which some programs read as octal; remove
                    it" : a.trim().matches("(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}")
                    ? "is not an IPv4 or IPv6 address, such as 198.51.100.10 or 2001:db8::10"
                    : a.trim().matches("^[\\d.]+/(3[3-9]|[4-9]\\d)$") ? "is not a
                    CIDR, such as 198.51.100.200/30" : "is not an IPv4 or IPv6 address,
                    such as 198.51.100.10 or 2001:db8::10"]))[0]'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                    a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"))
                - message: each entry must be a unicast address, a range or a CIDR
                  messageExpression: 'self.map(a, a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"),
                    ''%s %s''.format([strings.quote(a), a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)")
                    ? "is a loopback, multicast, link-local, broadcast or unspecified
                    address; use one from the nodes'' subnet" : "is not an IPv4 or
                    IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                    a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"))
                - message: each entry must be a unicast address, a range or a CIDR
                  messageExpression: 'self.map(a, a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"),
                    ''%s %s''.format([strings.quote(a), a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$")
                    ? "could mean one address or its whole subnet; leave out the prefix
                    length, or give the subnet''s first address" : "is not an IPv4
                    or IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                    a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"))
              advertIntervalMilliseconds:
                description: |-
                  advertIntervalMilliseconds is how often the node that serves an address tells the others that it is alive.
                  A failover takes about three intervals. The default is 100.
                format: int32
                maximum: 10000
                minimum: 20
                multipleOf: 10
                type: integer
              controlPlaneEndpoint:
                description: |-
                  controlPlaneEndpoint lets a GuestCluster name this pool in its infrastructureRef. Its host must be one of
                  addresses, and its port is where the guest's API server listens on the pool's nodes. It cannot be changed later.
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
              healthcheck:
                description: |-
                  healthcheck is run on each node, and the addresses move to nodes that pass it. If no node passes, the addresses
                  are still served. By default there is no check.
                properties:
                  failureThreshold:
                    description: failureThreshold is how many failures in a row make
                      a node unhealthy. The default is 2.
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  httpGet:
                    description: |-
                      httpGet sends a request, and passes on a status from 200 to 399. It follows no redirect and checks no
                      certificate. A server that answers 401 or 403 ranks between one that passes and one that fails. Set either
                      httpGet or tcpSocket.
                    properties:
                      host:
                        description: 'host is the address to connect to: NodeIP for
                          the node''s own, or Loopback. The default is NodeIP.'
                        enum:
                        - NodeIP
                        - Loopback
                        type: string
                      path:
                        description: path is the URL's path, and may include a query.
                          The default is /healthz.
                        maxLength: 1024
                        type: string
                      port:
                        description: port is the port to connect to.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                      scheme:
                        description: scheme is HTTP or HTTPS. The default is HTTPS.
                        enum:
                        - HTTP
                        - HTTPS
                        type: string
                    required:
                    - port
                    type: object
                  periodMilliseconds:
                    description: periodMilliseconds is the time between checks. The
                      default is 100.
                    format: int32
                    maximum: 60000
                    minimum: 50
                    type: integer
                  successThreshold:
                    description: successThreshold is how many passes in a row make
                      a node healthy again. The default is 10.
                    format: int32
                    maximum: 1000
                    minimum: 1
                    type: integer
                  tcpSocket:
                    description: tcpSocket passes if a TCP connection opens.
                    properties:
                      host:
                        description: 'host is the address to connect to: NodeIP for
                          the node''s own, or Loopback. The default is NodeIP.'
                        enum:
                        - NodeIP
                        - Loopback
                        type: string
                      port:
                        description: port is the port to connect to.
                        format: int32
                        maximum: 65535
                        minimum: 1
                        type: integer
                    required:
                    - port
                    type: object
                  timeoutMilliseconds:
                    description: timeoutMilliseconds is how long a check may take.
                      The default is 2000.
                    format: int32
                    maximum: 60000
                    minimum: 50
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: set either httpGet or tcpSocket
                  rule: has(self.httpGet) != has(self.tcpSocket)
              interface:
                description: |-
                  interface is the name of the network interface that gets the addresses, and is the same on every node.
                  By default each address goes to the interface whose subnet contains it.
                pattern: ^[a-zA-Z0-9][-a-zA-Z0-9_.]{0,14}$
                type: string
              nodeSelector:
                additionalProperties:
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  type: string
                description: |-
                  nodeSelector has the labels of the nodes that may serve the addresses. It may select at most 64 nodes.
                  The default is every node whose taints are tolerated.
                maxProperties: 16
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: each key must be a label key
                  messageExpression: self.map(k, !k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'),
                    '%s is not a label key; use at most 63 letters, digits, dashes,
                    underscores and dots, with a letter or digit at each end, after
                    an optional prefix such as example.com/'.format([strings.quote(k)]))[0]
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() && oldSelf.value() == self || self.all(k,
                    k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
              resources:
                description: |-
                  resources are those of each agent. The defaults are requests of 100m and 48Mi, and limits of two CPUs and 256Mi.
                  A lower CPU limit can make healthy nodes look dead.
                properties:
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: limits are as in a pod. A default request that is
                      higher is lowered.
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                      x-kubernetes-int-or-string: true
                    description: requests are as in a pod. A default limit that is
                      lower is raised.
                    type: object
                type: object
              services:
                description: services has the addresses that the pool gives to Services
                  of type LoadBalancer.
                properties:
                  addresses:
                    description: |-
                      addresses are IPv4 or IPv6 addresses, ranges and CIDRs. If you remove one that a Service has, the Service keeps
                      it. At most 4096 of a pool's addresses can be in use.
                    items:
                      maxLength: 96
                      type: string
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: each entry must be a unicast address, a range or a
                        CIDR
                      messageExpression: 'self.map(a, !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"),
                        ''%s %s''.format([strings.quote(a), a.trim().matches("^$")
                        ? "is empty; give an address, or remove the entry" : a.trim().matches("://")
                        ? "is a URL; give only the IP address" : a.trim().matches("^([0-9.]+|[0-9a-fA-F]*:[0-9a-fA-F.:]*)
                        *- *[0-9a-fA-F.:]+$") ? "is not a whole range; write both
                        ends in full, as in 198.51.100.200-198.51.100.203" : a.trim().matches("[,;
                        ]") ? "is a list; give each address as an entry of its own"
                        : a.trim().matches("/") ? "is not a CIDR, such as 198.51.100.200/30"
                        : a.trim().matches("%") ? "has a zone; remove it, and name
                        the interface in the field interface" : a.trim().matches("(^[0-9]+[.][0-9.]+|]):[0-9]+$")
                        ? "has a port; give only the IP address" : a.trim().matches("\\[")
                        ? "is in brackets; remove them" : a.trim().matches("^([-a-zA-Z0-9]+[.])*[a-zA-Z][-a-zA-Z0-9]*[.]?(:[0-9]+)?$")
                        ? "is a hostname; give the IP address" : "is not an IPv4 or
                        IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                        !a.trim().matches("^(\\d+(\\.\\d+){3}|[\\da-fA-F]*:[\\da-fA-F.:]+)(/\\d+|\\s*-\\s*([\\d.]{7,}|\\w*:[\\w.:]+))?$"))
                    - message: each entry must be a unicast address, a range or a
                        CIDR
                      messageExpression: 'self.map(a, a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"),
                        ''%s %s''.format([strings.quote(a), a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d")
                        ? "has a leading zero, which some programs read as octal;
                        remove it" : a.trim().matches("(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}")
                        ? "is not an IPv4 or IPv6 address, such as 198.51.100.10 or
                        2001:db8::10" : a.trim().matches("^[\\d.]+/(3[3-9]|[4-9]\\d)$")
                        ? "is not a CIDR, such as 198.51.100.200/30" : "is not an
                        IPv4 or IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                        a.trim().matches("(^|[:-])0\\d+\\.|\\.0\\d|(^|\\.)(25[6-9]|2[6-9]\\d|[3-9]\\d\\d|\\d{4})(\\.|$)|:::|\\w{5}|^[\\d.]+/(3[3-9]|[4-9]\\d)$"))
                    - message: each entry must be a unicast address, a range or a
                        CIDR
                      messageExpression: 'self.map(a, a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"),
                        ''%s %s''.format([strings.quote(a), a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)")
                        ? "is a loopback, multicast, link-local, broadcast or unspecified
                        address; use one from the nodes'' subnet" : "is not an IPv4
                        or IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                        a.trim().matches("^((0|127|169\\.254|22[4-9]|23\\d)\\.|(255\\.){3}255$|[0:]+1?$|(?i:ff\\w|fe[89ab])\\w:)"))
                    - message: each entry must be a unicast address, a range or a
                        CIDR
                      messageExpression: 'self.map(a, a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"),
                        ''%s %s''.format([strings.quote(a), a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$")
                        ? "could mean one address or its whole subnet; leave out the
                        prefix length, or give the subnet''s first address" : "is
                        not an IPv4 or IPv6 address, such as 198.51.100.10 or 2001:db8::10"]))[0]'
                      optionalOldSelf: true
                      rule: oldSelf.hasValue() && oldSelf.value() == self || !self.exists(a,
                        a.trim().matches("\\.[1-9]\\d*/(1?\\d|2[0-4])$|:0*[1-9a-fA-F]\\w*/\\d\\d?$"))
                  namespaceSelector:
                    description: |-
                      namespaceSelector picks the namespaces whose Services may get an address. The default is all. A pool outside the
                      operator's namespace serves only its own.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        maxItems: 128
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        maxProperties: 128
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  onlyOnRequest:
                    description: |-
                      onlyOnRequest gives an address only to a Service that names the pool, or asks for one of its addresses. It is
                      MetalLB's autoAssign set to false.
                    type: boolean
                required:
                - addresses
                type: object
              skipDuplicateCheck:
                description: |-
                  skipDuplicateCheck takes an address even if another machine answers for it. Set it on a network that answers ARP
                  or NDP for the addresses itself, as a router with proxy ARP does.
                type: boolean
              staticPod:
                description: |-
                  staticPod is the name of a static pod from planeguard vip-manifest. The pool then serves nothing itself. It
                  reports on that pod's addresses, and moves them off a node that is cordoned or locked. Only nodeSelector,
                  tolerations and resources apply, and the pool must be in the operator's namespace.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              tolerations:
                description: tolerations let the agents run on tainted nodes, such
                  as the control plane's.
                items:
                  description: |-
                    The pod this Toleration is attached to tolerates any taint that matches
                    the triple <key,value,effect> using the matching operator <operator>.
                  properties:
                    effect:
                      description: |-
                        Effect indicates the taint effect to match. Empty means match all taint effects.
                        When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                      enum:
                      - ""
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
                      type: string
                    key:
                      description: |-
                        Key is the taint key that the toleration applies to. Empty means match all taint keys.
                        If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                      pattern: ^(([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                    operator:
                      description: |-
                        Operator represents a key's relationship to the value.
                        Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                        Exists is equivalent to wildcard for value, so that a pod can
                        tolerate all taints of a particular category.
                        Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                      enum:
                      - ""
                      - Equal
                      - Exists
                      type: string
                    tolerationSeconds:
                      description: |-
                        TolerationSeconds represents the period of time the toleration (which must be
                        of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                        it is not set, which means tolerate the taint forever (do not evict). Zero and
                        negative values will be treated as 0 (evict immediately) by the system.
                      format: int64
                      type: integer
                    value:
                      description: |-
                        Value is the taint value the toleration matches to.
                        If the operator is Exists, the value should be empty, otherwise just a regular string.
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              transport:
                description: |-
                  transport is how the nodes send VRRP adverts to each other. The default is Multicast. Use Unicast on a network
                  that drops multicast.
                enum:
                - Multicast
                - Unicast
                type: string
              virtualRouterIDs:
                description: |-
                  virtualRouterIDs overrides the choice of VRRP router IDs. By default an address gets its own last byte as
                  its ID if that is free, and otherwise the highest free ID.
                properties:
                  excluded:
                    description: excluded are IDs that this pool must not use. An
                      address that has one of them gets another ID.
                    items:
                      description: RouterID is a VRRP virtual router ID. No two users
                        of one network may share one.
                      format: int32
                      maximum: 255
                      minimum: 1
                      type: integer
                    maxItems: 255
                    type: array
                    x-kubernetes-list-type: set
                  pinned:
                    description: pinned gives addresses a fixed ID.
                    items:
                      description: PinnedRouterID gives an address a fixed router
                        ID.
                      properties:
                        address:
                          description: address is one of spec.addresses.
                          maxLength: 45
                          type: string
                        id:
                          description: id is the router ID that the address gets.
                          format: int32
                          maximum: 255
                          minimum: 1
                          type: integer
                      required:
                      - address
                      - id
                      type: object
                    maxItems: 255
                    type: array
                    x-kubernetes-list-map-keys:
                    - address
                    x-kubernetes-list-type: map
                type: object
            type: object
            x-kubernetes-validations:
            - message: controlPlaneEndpoint.host must be one of the addresses, spelled
                the same
              rule: '!has(self.controlPlaneEndpoint) || has(self.addresses) && self.controlPlaneEndpoint.host
                in self.addresses'
            - message: set addresses, services or both, or else staticPod
              rule: (has(self.addresses) || has(self.services)) != has(self.staticPod)
          status:
            description: status says which addresses are being served, and by which
              nodes.
            properties:
              addresses:
                description: addresses are the accepted addresses, each with the node
                  that serves it.
                items:
                  description: AddressStatus says where an address should be, and
                    where it is.
                  properties:
                    address:
                      description: address is the virtual IP, in its canonical spelling.
                      type: string
                    holder:
                      description: holder is the node that serves the address now.
                        If several do, the Conflict condition names them.
                      type: string
                    preferredNode:
                      description: preferredNode serves the address whenever that
                        node is up and healthy.
                      type: string
                    standbyNode:
                      description: standbyNode is the first to take over if preferredNode
                        fails.
                      type: string
                    virtualRouterID:
                      description: virtualRouterID is the address's VRRP router ID.
                      format: int32
                      maximum: 255
                      minimum: 1
                      type: integer
                  required:
                  - address
                  - virtualRouterID
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  conditions are of these types.
                  Configured: the spec is accepted, and the agents' objects are written. If not, status.serving stays in force.
                  Available: every accepted address is served by a node.
                  Conflict: several nodes serve one address, something outside the pool has one of its addresses, or a router
                  outside the pool uses one of its router IDs.
                  Ready: the pool is Configured and Available with no Conflict, every serving node passes the health check,
                  and every node that is Ready and not cordoned runs the current config, so that it could take over.
                  Paused, only for Cluster API: the pool or its Cluster is paused. The agents go on as they are, and the rest of
                  the status is not kept up to date.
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
              initialization:
                description: initialization is for Cluster API, and is set only if
                  the spec has a controlPlaneEndpoint.
                properties:
                  provisioned:
                    description: |-
                      provisioned is true once spec.controlPlaneEndpoint.host is allocated to this pool. It does not wait for the
                      health check, since the API server's certificate must have the address first. It then stays true.
                    type: boolean
                required:
                - provisioned
                type: object
              nodes:
                description: nodes are those that the pool selects, and those whose
                  agent has yet to stop.
                items:
                  description: PoolNodeStatus is a node of a pool.
                  properties:
                    message:
                      description: message says what is wrong with the node's agent
                        or health check, if anything is.
                      type: string
                    name:
                      description: name is the name of the Node.
                      type: string
                    role:
                      description: |-
                        role is Active for a node that gets its share of the addresses. A node that is cordoned, locked for
                        maintenance, not Ready or no longer selected is a LastResort, which takes an address only if no healthy Active
                        one can. While a node is in maintenance and no other is in service, those that are only cordoned are Active.
                        A Joining node takes none until its agent runs and, with Unicast, the others send to it. With
                        spec.staticPod, Joining means that the node's static pod does not answer the pool's agent.
                      enum:
                      - Active
                      - LastResort
                      - Joining
                      type: string
                    zone:
                      description: zone is the Node's topology.kubernetes.io/zone
                        label.
                      type: string
                  required:
                  - name
                  - role
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              services:
                description: services says how the addresses for Services are used.
                properties:
                  assigned:
                    description: assigned is how many addresses Services have.
                    format: int32
                    type: integer
                  free:
                    description: free is how many more they can get.
                    format: int32
                    type: integer
                  holders:
                    description: holders are the nodes that serve the addresses now.
                    items:
                      description: ServiceHolder is a node that serves addresses of
                        Services.
                      properties:
                        addresses:
                          description: addresses lists them, with neighbours joined
                            into ranges.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        count:
                          description: count is how many addresses it serves.
                          format: int32
                          type: integer
                        node:
                          description: node is the name of the Node.
                          type: string
                        withoutStandby:
                          description: |-
                            withoutStandby is how many of them no other Active node could take. With externalTrafficPolicy Local, a node
                            needs an endpoint of the Service.
                          format: int32
                          type: integer
                      required:
                      - count
                      - node
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  pending:
                    description: pending are the first 20 Services that could use
                      this pool, and lack what they ask for.
                    items:
                      description: PendingService is a Service that lacks an address,
                        or the address that it asks for.
                      properties:
                        message:
                          description: message says what to do.
                          type: string
                        name:
                          description: name is the Service's namespace and name, with
                            a slash between them.
                          type: string
                        reason:
                          description: reason is the cause, in one word.
                          type: string
                      required:
                      - name
                      - reason
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  retained:
                    description: retained are addresses that have left the spec, and
                      that Services still have.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - assigned
                - free
                type: object
              serving:
                description: serving is the spec in force, which is the last one that
                  the operator accepted.
                properties:
                  addresses:
                    description: |-
                      addresses are virtual IPs for servers on the nodes themselves. Each entry is an IPv4 or IPv6 address, a range
                      such as 198.51.100.200-198.51.100.203, or a CIDR. Each address uses one of the cluster's 255 VRRP router IDs.
                    items:
                      maxLength: 96
                      type: string
                    maxItems: 255
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  advertIntervalMilliseconds:
                    description: |-
                      advertIntervalMilliseconds is how often the node that serves an address tells the others that it is alive.
                      A failover takes about three intervals. The default is 100.
                    format: int32
                    maximum: 10000
                    minimum: 20
                    multipleOf: 10
                    type: integer
                  controlPlaneEndpoint:
                    description: |-
                      controlPlaneEndpoint lets a GuestCluster name this pool in its infrastructureRef. Its host must be one of
                      addresses, and its port is where the guest's API server listens on the pool's nodes. It cannot be changed later.
                    properties:
                      host:
                        description: host is the IP address or DNS name of the API
                          server.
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
                  healthcheck:
                    description: |-
                      healthcheck is run on each node, and the addresses move to nodes that pass it. If no node passes, the addresses
                      are still served. By default there is no check.
                    properties:
                      failureThreshold:
                        description: failureThreshold is how many failures in a row
                          make a node unhealthy. The default is 2.
                        format: int32
                        maximum: 1000
                        minimum: 1
                        type: integer
                      httpGet:
                        description: |-
                          httpGet sends a request, and passes on a status from 200 to 399. It follows no redirect and checks no
                          certificate. A server that answers 401 or 403 ranks between one that passes and one that fails. Set either
                          httpGet or tcpSocket.
                        properties:
                          host:
                            description: 'host is the address to connect to: NodeIP
                              for the node''s own, or Loopback. The default is NodeIP.'
                            enum:
                            - NodeIP
                            - Loopback
                            type: string
                          path:
                            description: path is the URL's path, and may include a
                              query. The default is /healthz.
                            maxLength: 1024
                            type: string
                          port:
                            description: port is the port to connect to.
                            format: int32
                            maximum: 65535
                            minimum: 1
                            type: integer
                          scheme:
                            description: scheme is HTTP or HTTPS. The default is HTTPS.
                            enum:
                            - HTTP
                            - HTTPS
                            type: string
                        required:
                        - port
                        type: object
                      periodMilliseconds:
                        description: periodMilliseconds is the time between checks.
                          The default is 100.
                        format: int32
                        maximum: 60000
                        minimum: 50
                        type: integer
                      successThreshold:
                        description: successThreshold is how many passes in a row
                          make a node healthy again. The default is 10.
                        format: int32
                        maximum: 1000
                        minimum: 1
                        type: integer
                      tcpSocket:
                        description: tcpSocket passes if a TCP connection opens.
                        properties:
                          host:
                            description: 'host is the address to connect to: NodeIP
                              for the node''s own, or Loopback. The default is NodeIP.'
                            enum:
                            - NodeIP
                            - Loopback
                            type: string
                          port:
                            description: port is the port to connect to.
                            format: int32
                            maximum: 65535
                            minimum: 1
                            type: integer
                        required:
                        - port
                        type: object
                      timeoutMilliseconds:
                        description: timeoutMilliseconds is how long a check may take.
                          The default is 2000.
                        format: int32
                        maximum: 60000
                        minimum: 50
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: set either httpGet or tcpSocket
                      rule: has(self.httpGet) != has(self.tcpSocket)
                  interface:
                    description: |-
                      interface is the name of the network interface that gets the addresses, and is the same on every node.
                      By default each address goes to the interface whose subnet contains it.
                    pattern: ^[a-zA-Z0-9][-a-zA-Z0-9_.]{0,14}$
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: |-
                      nodeSelector has the labels of the nodes that may serve the addresses. It may select at most 64 nodes.
                      The default is every node whose taints are tolerated.
                    maxProperties: 16
                    type: object
                    x-kubernetes-map-type: atomic
                  resources:
                    description: |-
                      resources are those of each agent. The defaults are requests of 100m and 48Mi, and limits of two CPUs and 256Mi.
                      A lower CPU limit can make healthy nodes look dead.
                    properties:
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: limits are as in a pod. A default request that
                          is higher is lowered.
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: requests are as in a pod. A default limit that
                          is lower is raised.
                        type: object
                    type: object
                  services:
                    description: services has the addresses that the pool gives to
                      Services of type LoadBalancer.
                    properties:
                      addresses:
                        description: |-
                          addresses are IPv4 or IPv6 addresses, ranges and CIDRs. If you remove one that a Service has, the Service keeps
                          it. At most 4096 of a pool's addresses can be in use.
                        items:
                          maxLength: 96
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      namespaceSelector:
                        description: |-
                          namespaceSelector picks the namespaces whose Services may get an address. The default is all. A pool outside the
                          operator's namespace serves only its own.
                        properties:
                          matchExpressions:
                            description: matchExpressions is a list of label selector
                              requirements. The requirements are ANDed.
                            items:
                              description: |-
                                A label selector requirement is a selector that contains values, a key, and an operator that
                                relates the key and values.
                              properties:
                                key:
                                  description: key is the label key that the selector
                                    applies to.
                                  type: string
                                operator:
                                  description: |-
                                    operator represents a key's relationship to a set of values.
                                    Valid operators are In, NotIn, Exists and DoesNotExist.
                                  type: string
                                values:
                                  description: |-
                                    values is an array of string values. If the operator is In or NotIn,
                                    the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                    the values array must be empty. This array is replaced during a strategic
                                    merge patch.
                                  items:
                                    type: string
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - key
                              - operator
                              type: object
                            type: array
                            x-kubernetes-list-type: atomic
                          matchLabels:
                            additionalProperties:
                              type: string
                            description: |-
                              matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                              map is equivalent to an element of matchExpressions, whose key field is "key", the
                              operator is "In", and the values array contains only "value". The requirements are ANDed.
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                      onlyOnRequest:
                        description: |-
                          onlyOnRequest gives an address only to a Service that names the pool, or asks for one of its addresses. It is
                          MetalLB's autoAssign set to false.
                        type: boolean
                    required:
                    - addresses
                    type: object
                  skipDuplicateCheck:
                    description: |-
                      skipDuplicateCheck takes an address even if another machine answers for it. Set it on a network that answers ARP
                      or NDP for the addresses itself, as a router with proxy ARP does.
                    type: boolean
                  staticPod:
                    description: |-
                      staticPod is the name of a static pod from planeguard vip-manifest. The pool then serves nothing itself. It
                      reports on that pod's addresses, and moves them off a node that is cordoned or locked. Only nodeSelector,
                      tolerations and resources apply, and the pool must be in the operator's namespace.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  tolerations:
                    description: tolerations let the agents run on tainted nodes,
                      such as the control plane's.
                    items:
                      description: |-
                        The pod this Toleration is attached to tolerates any taint that matches
                        the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: |-
                            Effect indicates the taint effect to match. Empty means match all taint effects.
                            When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: |-
                            Key is the taint key that the toleration applies to. Empty means match all taint keys.
                            If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: |-
                            Operator represents a key's relationship to the value.
                            Valid operators are Exists, Equal, Lt, and Gt. Defaults to Equal.
                            Exists is equivalent to wildcard for value, so that a pod can
                            tolerate all taints of a particular category.
                            Lt and Gt perform numeric comparisons (requires feature gate TaintTolerationComparisonOperators).
                          type: string
                        tolerationSeconds:
                          description: |-
                            TolerationSeconds represents the period of time the toleration (which must be
                            of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default,
                            it is not set, which means tolerate the taint forever (do not evict). Zero and
                            negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: |-
                            Value is the taint value the toleration matches to.
                            If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  transport:
                    description: |-
                      transport is how the nodes send VRRP adverts to each other. The default is Multicast. Use Unicast on a network
                      that drops multicast.
                    enum:
                    - Multicast
                    - Unicast
                    type: string
                  virtualRouterIDs:
                    description: |-
                      virtualRouterIDs overrides the choice of VRRP router IDs. By default an address gets its own last byte as
                      its ID if that is free, and otherwise the highest free ID.
                    properties:
                      excluded:
                        description: excluded are IDs that this pool must not use.
                          An address that has one of them gets another ID.
                        items:
                          description: RouterID is a VRRP virtual router ID. No two
                            users of one network may share one.
                          format: int32
                          maximum: 255
                          minimum: 1
                          type: integer
                        maxItems: 255
                        type: array
                        x-kubernetes-list-type: set
                      pinned:
                        description: pinned gives addresses a fixed ID.
                        items:
                          description: PinnedRouterID gives an address a fixed router
                            ID.
                          properties:
                            address:
                              description: address is one of spec.addresses.
                              maxLength: 45
                              type: string
                            id:
                              description: id is the router ID that the address gets.
                              format: int32
                              maximum: 255
                              minimum: 1
                              type: integer
                          required:
                          - address
                          - id
                          type: object
                        maxItems: 255
                        type: array
                        x-kubernetes-list-map-keys:
                        - address
                        x-kubernetes-list-type: map
                    type: object
                type: object
                x-kubernetes-validations:
                - message: controlPlaneEndpoint.host must be one of the addresses,
                    spelled the same
                  rule: '!has(self.controlPlaneEndpoint) || has(self.addresses) &&
                    self.controlPlaneEndpoint.host in self.addresses'
                - message: set addresses, services or both, or else staticPod
                  rule: (has(self.addresses) || has(self.services)) != has(self.staticPod)
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: spec.controlPlaneEndpoint cannot be changed or removed
          rule: '!has(oldSelf.spec.controlPlaneEndpoint) || has(self.spec.controlPlaneEndpoint)
            && self.spec.controlPlaneEndpoint == oldSelf.spec.controlPlaneEndpoint'
        - message: metadata.name must have at most 50 characters and no dot
          rule: size(self.metadata.name) <= 50 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: v1
kind: Namespace
metadata:
  annotations:
    openshift.io/node-selector: ""
  labels:
    app.kubernetes.io/name: planeguard
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/warn: privileged
    security.openshift.io/scc.podSecurityLabelSync: "false"
  name: planeguard-system
spec: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-guest-clusters
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: has(object.spec.infrastructureRef) && object.spec.?deletionPolicy.orValue('')
      != 'Orphan'
    name: deletes-infrastructure
  - expression: oldObject == null || oldObject.spec.?deletionPolicy.orValue('') ==
      'Orphan' || !has(oldObject.spec.infrastructureRef) || oldObject.spec.infrastructureRef
      != object.spec.infrastructureRef
    name: did-not-before
  matchConstraints:
    resourceRules:
    - apiGroups:
      - planeguard.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - guestclusters
  validations:
  - expression: authorizer.group(variables.ref.apiGroup).resource(variables.resource).namespace(request.namespace)
      .name(variables.ref.name).check('delete').allowed()
    messageExpression: '''deleting this GuestCluster would delete its infrastructure,
      so you need the right to delete '' + variables.resource + ''.'' + string(variables.ref.apiGroup)
      + ''; otherwise set deletionPolicy: Orphan'''
    reason: Forbidden
  variables:
  - expression: object.spec.infrastructureRef
    name: ref
  - expression: string(variables.ref.kind).lowerAscii()
    name: kind
  - expression: 'variables.kind.matches(''(s|x|z|ch|sh)$'') ? variables.kind + ''es''
      : variables.kind.matches(''[^aeiou]y$'') ? variables.kind.substring(0, size(variables.kind)
      - 1) + ''ies'' : variables.kind + ''s'''
    name: resource
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-guest-clusters
spec:
  policyName: planeguard-guest-clusters
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-kubelet-nodes
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups
    name: kubelet
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - nodes
      - nodes/status
  validations:
  - expression: '[''planeguard.dev/release'', ''planeguard.dev/returned''].all(key,
      variables.before[?key] == variables.after[?key])'
    message: a kubelet may not set, change or remove the annotations planeguard.dev/release
      and planeguard.dev/returned; use an administrator's kubeconfig
    reason: Forbidden
  variables:
  - expression: 'oldObject != null && has(oldObject.metadata.annotations) ? oldObject.metadata.annotations
      : {}'
    name: before
  - expression: 'has(object.metadata.annotations) ? object.metadata.annotations :
      {}'
    name: after
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-kubelet-nodes
spec:
  policyName: planeguard-kubelet-nodes
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-kubelet-pods
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups
    name: kubelet
  matchConstraints:
    objectSelector:
      matchExpressions:
      - key: planeguard.dev/release
        operator: Exists
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
      - pods/status
  validations:
  - expression: oldObject != null && object.metadata.?labels[?'planeguard.dev/release']
      == oldObject.metadata.?labels[?'planeguard.dev/release']
    message: a kubelet may not set, change or remove the label planeguard.dev/release;
      use an administrator's kubeconfig
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-kubelet-pods
spec:
  policyName: planeguard-kubelet-pods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-maintenance
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: authorizer.requestResource.check('update-only-locks').allowed()
    name: has-the-role
  - expression: '!authorizer.requestResource.check(''patch'').allowed() && !authorizer.requestResource.check(''delete'').allowed()'
    name: has-no-other-right
  matchConstraints:
    resourceRules:
    - apiGroups:
      - policy
      apiVersions:
      - v1
      operations:
      - UPDATE
      resources:
      - poddisruptionbudgets
  validations:
  - expression: has(oldObject.metadata.labels) && 'planeguard.dev/guard' in oldObject.metadata.labels
    message: ClusterRole planeguard-maintenance allows changing only a guard's budget;
      to edit this one you need the right to patch it
    reason: Forbidden
  - expression: object.?spec == oldObject.?spec && object.metadata.?labels == oldObject.metadata.?labels
      && object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences
      == oldObject.metadata.?ownerReferences && object.metadata.?generateName == oldObject.metadata.?generateName
      && variables.before.all(key, key == 'planeguard.dev/locks' || key in variables.after)
      && variables.after.all(key, key == 'planeguard.dev/locks' || variables.before[?key]
      == variables.after[?key])
    message: ClusterRole planeguard-maintenance allows changing only the annotation
      planeguard.dev/locks; to change more of this budget you need the right to patch
      it
    reason: Forbidden
  variables:
  - expression: 'has(oldObject.metadata.annotations) ? oldObject.metadata.annotations
      : {}'
    name: before
  - expression: 'has(object.metadata.annotations) ? object.metadata.annotations :
      {}'
    name: after
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-maintenance
spec:
  policyName: planeguard-maintenance
  validationActions:
  - Deny
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard
rules:
- apiGroups:
  - planeguard.dev
  resources:
  - planeguards
  verbs:
  - get
  - list
  - watch
  - create
- apiGroups:
  - planeguard.dev
  resources:
  - planeguards/status
  verbs:
  - update
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - config.openshift.io
  resources:
  - infrastructures
  verbs:
  - list
  - watch
- apiGroups:
  - config.openshift.io
  resources:
  - clusteroperators
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - config.openshift.io
  resourceNames:
  - planeguard
  resources:
  - clusteroperators
  verbs:
  - delete
- apiGroups:
  - config.openshift.io
  resourceNames:
  - planeguard
  resources:
  - clusteroperators/status
  verbs:
  - update
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - planeguard.dev
  resources:
  - virtualippools
  verbs:
  - list
  - watch
- apiGroups:
  - planeguard.dev
  resources:
  - virtualippools/status
  verbs:
  - update
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  verbs:
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  verbs:
  - list
  - watch
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  verbs:
  - list
  - watch
- apiGroups:
  - planeguard.dev
  resources:
  - guestclusters
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - planeguard.dev
  resources:
  - guestclusters/status
  verbs:
  - update
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingwebhookconfigurations
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: planeguard
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard
  namespace: planeguard-system
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - planeguard-lock
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - planeguard.dev
  resources:
  - virtualippools
  verbs:
  - create
  - update
  - delete
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard
  namespace: planeguard-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: planeguard
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-endpoints
  namespace: default
rules:
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-endpoints
  namespace: default
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: planeguard-endpoints
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-authentication
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-status
rules:
- apiGroups:
  - planeguard.dev
  resources:
  - planeguards
  verbs:
  - get
- apiGroups:
  - planeguard.dev
  resources:
  - virtualippools
  verbs:
  - list
- apiGroups:
  - planeguard.dev
  resources:
  - guestclusters
  verbs:
  - list
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - planeguard-lock
  resources:
  - leases
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - ""
  resourceNames:
  - kube-system
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
- apiGroups:
  - ""
  resourceNames:
  - planeguard-rolls
  resources:
  - configmaps
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-maintenance
rules:
- apiGroups:
  - planeguard.dev
  resourceNames:
  - cluster
  resources:
  - planeguards
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - update
- apiGroups:
  - ""
  resourceNames:
  - planeguard-rolls
  resources:
  - configmaps
  verbs:
  - get
  - create
  - patch
  - update
- apiGroups:
  - discovery.k8s.io
  resourceNames:
  - kubernetes
  resources:
  - endpointslices
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - update-only-locks
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-metrics
rules:
- nonResourceURLs:
  - /metrics
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-host-network
rules:
- apiGroups:
  - security.openshift.io
  resourceNames:
  - privileged
  resources:
  - securitycontextconstraints
  verbs:
  - use
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-host-network
  namespace: planeguard-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: planeguard-host-network
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:serviceaccounts:planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
    cluster.x-k8s.io/aggregate-to-manager: "true"
  name: planeguard-cluster-api
rules:
- apiGroups:
  - planeguard.dev
  resources:
  - virtualippools
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-guards
rules:
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets/status
  verbs:
  - update
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
  - patch
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - delete
- apiGroups:
  - ""
  resources:
  - pods/binding
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - security.openshift.io
  resourceNames:
  - nonroot-v2
  resources:
  - securitycontextconstraints
  verbs:
  - use
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-guards
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: planeguard-guards
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-pools
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - create
  - update
  - delete
- apiGroups:
  - ""
  resources:
  - serviceaccounts
  verbs:
  - get
  - create
  - update
  - delete
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
  - create
  - update
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - roles
  verbs:
  - get
  - create
  - update
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  verbs:
  - get
  - create
  - update
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-pools
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: planeguard-pools
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-services
rules:
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - services/status
  verbs:
  - update
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-services
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: planeguard-services
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-guests
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - deletecollection
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
---
aggregationRule:
  clusterRoleSelectors:
  - matchLabels:
      planeguard.dev/aggregate-to-infrastructure: "true"
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-infrastructure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: planeguard
    planeguard.dev/aggregate-to-infrastructure: "true"
  name: planeguard-infrastructure-pools
rules:
- apiGroups:
  - planeguard.dev
  resources:
  - virtualippools
  verbs:
  - get
  - list
  - watch
  - patch
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-guests
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: planeguard-guests
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard-infrastructure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: planeguard-infrastructure
subjects:
- kind: ServiceAccount
  name: planeguard
  namespace: planeguard-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: planeguard
  name: planeguard
  namespace: planeguard-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      app.kubernetes.io/name: planeguard
  strategy: {}
  template:
    metadata:
      annotations:
        openshift.io/required-scc: restricted-v2
      labels:
        app.kubernetes.io/component: operator
        app.kubernetes.io/name: planeguard
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
      containers:
      - command:
        - /usr/bin/planeguard
        - operator
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: TMPDIR
          value: /dev/shm
        - name: OPENSHIFT_ON_PANIC
          value: crash
        image: planeguard
        imagePullPolicy: IfNotPresent
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: https
            scheme: HTTPS
          timeoutSeconds: 5
        name: operator
        ports:
        - containerPort: 8443
          name: https
          protocol: TCP
        readinessProbe:
          httpGet:
            path: /readyz
            port: https
            scheme: HTTPS
          periodSeconds: 2
          timeoutSeconds: 3
        resources:
          limits:
            cpu: "2"
            memory: 2Gi
          requests:
            cpu: 50m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePolicy: FallbackToLogsOnError
      priorityClassName: system-cluster-critical
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: planeguard
      terminationGracePeriodSeconds: 10
      tolerations:
      - key: node-role.kubernetes.io/control-plane
        operator: Exists
      - key: node-role.kubernetes.io/master
        operator: Exists
      - key: node-role.kubernetes.io/controlplane
        operator: Exists
      - key: node-role.kubernetes.io/etcd
        operator: Exists
      - key: CriticalAddonsOnly
        operator: Exists
      - key: node.cloudprovider.kubernetes.io/uninitialized
        operator: Exists
      - effect: NoExecute
        key: node.kubernetes.io/not-ready
        operator: Exists
        tolerationSeconds: 300
      - effect: NoExecute
        key: node.kubernetes.io/unreachable
        operator: Exists
        tolerationSeconds: 300
      - effect: NoExecute
        operator: Exists
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/component: operator
            app.kubernetes.io/name: planeguard
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        nodeTaintsPolicy: Honor
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
