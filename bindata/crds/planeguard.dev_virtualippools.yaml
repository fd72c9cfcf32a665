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
