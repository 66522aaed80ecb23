apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  name: ballast-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: capacitypolicies.kubeballast.io
spec:
  group: kubeballast.io
  names:
    categories:
    - ballast
    kind: CapacityPolicy
    plural: capacitypolicies
    singular: capacitypolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.enforcement
      name: Enforcement
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="HeadroomHeld")].status
      name: Held
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What must stay free on the selected nodes. If several policies
          select a node, the strictest rule holds.
        properties:
          spec:
            properties:
              enforcement:
                default: Extender
                description: Extender needs a scheduler that calls Ballast. Placeholders
                  holds the headroom with idle pods, and works under any scheduler.
                enum:
                - Extender
                - Placeholders
                type: string
              exempt:
                description: The policy does not apply to a pod that has at least
                  minPriority, or that matches podSelector. It never applies to a
                  DaemonSet's pods.
                properties:
                  minPriority:
                    format: int32
                    type: integer
                  podSelector:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: values must be given for In and NotIn, and only
                              for them
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                              && size(self.values) > 0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                type: object
              headroom:
                additionalProperties:
                  minimum: 0
                  pattern: ^(([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?|(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+)%)$
                  x-kubernetes-preserve-unknown-fields: true
                description: How much of each resource stays unrequested on each node.
                  Give a quantity such as 2Gi, or a percentage of the node's allocatable
                  amount.
                type: object
              keepPerFree:
                additionalProperties:
                  additionalProperties:
                    minimum: 0
                    pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-preserve-unknown-fields: true
                  type: object
                description: For each kind of device, the resources that stay unrequested
                  for each free device on a node. Pods that request the device may
                  use those resources.
                type: object
              maxLimitRatio:
                additionalProperties:
                  exclusiveMinimum: true
                  maximum: 1000
                  minimum: 0
                  pattern: ^([0-9]+\.?[0-9]*|\.[0-9]+)$
                  x-kubernetes-preserve-unknown-fields: true
                description: For each resource, the pods' limits may add up to this
                  many times the node's allocatable amount. For a container with no
                  limit, its request counts.
                type: object
              mode:
                default: Enforce
                description: What happens if a pod would break a rule on a node. Enforce
                  refuses the node, Score ranks the node last, and Audit only counts
                  and logs.
                enum:
                - Enforce
                - Score
                - Audit
                type: string
              nodeSelector:
                description: The nodes that are selected. The default is all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              pack:
                description: The devices to pack, so that fewer go to waste. Name
                  a resource such as nvidia.com/gpu, or a DeviceClass such as gpu.nvidia.com.
                  Packing ranks nodes and refuses none.
                items:
                  pattern: ^[^/]+[/.][^/]+$
                  type: string
                maxItems: 16
                type: array
            type: object
            x-kubernetes-validations:
            - message: placeholders cannot honour exempt, since a pod of higher priority
                evicts real pods and not the placeholder; use enforcement Extender
              rule: self.enforcement != 'Placeholders' || !has(self.exempt) || !(has(self.exempt.minPriority)
                || has(self.exempt.podSelector))
            - message: placeholders cannot pack, since they do not rank nodes; put
                pack in a policy with enforcement Extender
              rule: self.enforcement != 'Placeholders' || !has(self.pack) || size(self.pack)
                == 0
            - message: placeholders cannot honour mode Score, since they close room
                and do not rank nodes; use enforcement Extender
              rule: self.enforcement != 'Placeholders' || self.mode != 'Score'
            - message: placeholders cannot honour maxLimitRatio, since the scheduler
                does not read limits; use enforcement Extender
              rule: self.enforcement != 'Placeholders' || !has(dyn(self).maxLimitRatio)
            - message: placeholders cannot honour keepPerFree, since they keep out
                every pod alike; use enforcement Extender
              rule: self.enforcement != 'Placeholders' || !has(dyn(self).keepPerFree)
            - message: placeholders cannot hold headroom for pods, since each takes
                one slot; use enforcement Extender
              rule: self.enforcement != 'Placeholders' || !has(dyn(self).headroom)
                || !('pods' in dyn(self).headroom)
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nodes:
                description: Nodes that the selector matches.
                type: integer
              observedGeneration:
                type: integer
              placeholders:
                description: How many nodes have a placeholder that holds the headroom,
                  and how many have a placeholder that is waiting for room.
                properties:
                  holding:
                    type: integer
                  waiting:
                    type: integer
                type: object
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
  labels:
    app.kubernetes.io/part-of: ballast
  name: clusterinfos.kubeballast.io
spec:
  group: kubeballast.io
  names:
    categories:
    - ballast
    kind: ClusterInfo
    plural: clusterinfos
    singular: clusterinfo
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodes.schedulable
      name: Nodes
      type: integer
    - jsonPath: .status.available.cpu
      name: Millicores
      type: integer
    - jsonPath: .status.available.memory
      name: Memory
      type: integer
    - jsonPath: .status.lastUpdateTime
      name: Updated
      type: date
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Publishes in its status how much room the schedulable nodes have
          left.
        properties:
          spec:
            properties:
              excludePods:
                description: Pods whose requests count as free room. Use this if a
                  queue manager already counts its own pods. The default is no pods.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              nodeSelector:
                description: The nodes that count. The default is all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              refreshInterval:
                default: 30s
                description: How often the status is written, such as 30s. At most
                  once a second.
                maxLength: 64
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$
                type: string
            type: object
          status:
            description: Amounts are millicores for cpu, and bytes or units otherwise.
            properties:
              allocatable:
                additionalProperties:
                  type: integer
                type: object
              available:
                additionalProperties:
                  type: integer
                description: The free room on schedulable nodes, not counting the
                  headroom that enforced policies keep.
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              devices:
                description: The devices on schedulable nodes, by resource or DeviceClass.
                  The kind is Card, MIGSlice, Share or DeviceClass.
                items:
                  properties:
                    allocated:
                      type: integer
                    cards:
                      type: integer
                    free:
                      type: integer
                    kind:
                      type: string
                    name:
                      type: string
                    total:
                      type: integer
                  type: object
                type: array
              largestSlot:
                additionalProperties:
                  properties:
                    amount:
                      type: integer
                    node:
                      type: string
                  type: object
                description: The most that is free on any one schedulable node.
                type: object
              lastUpdateTime:
                format: date-time
                type: string
              nodes:
                properties:
                  all:
                    type: integer
                  cordoned:
                    type: integer
                  notReady:
                    type: integer
                  schedulable:
                    type: integer
                  tainted:
                    type: integer
                type: object
              observedGeneration:
                type: integer
              requested:
                additionalProperties:
                  type: integer
                type: object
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
  labels:
    app.kubernetes.io/part-of: ballast
  name: namespacedspreadpolicies.kubeballast.io
spec:
  group: kubeballast.io
  names:
    categories:
    - ballast
    kind: NamespacedSpreadPolicy
    plural: namespacedspreadpolicies
    singular: namespacedspreadpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topologyKey
      name: Key
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.matchedPods
      name: Pods
      type: integer
    - jsonPath: .status.skew
      name: Skew
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="DomainsFound")].status
      name: Found
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applies")].reason
      name: Applies
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A SpreadPolicy for the pods of its own namespace.
        properties:
          spec:
            properties:
              domains:
                description: The domains to use. The default is every value that a
                  node has, each with weight 1.
                items:
                  properties:
                    min:
                      description: How many pods the domain gets before the weights
                        apply.
                      maximum: 1000000
                      minimum: 0
                      type: integer
                    name:
                      description: A value of the label.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    weight:
                      default: 1
                      description: The domain's share of the pods. For example, weights
                        of 7 and 3 give 70% and 30%. A domain with weight 0 is used
                        only as a last resort.
                      maximum: 1000000
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: at least one weight must be above 0
                  rule: size(self) == 0 || self.exists(d, !has(d.weight) || d.weight
                    != 0)
              fallbackAfter:
                description: How long a pod waits for its domain, such as 2m. Ballast
                  then replaces the pod with one that can run in another domain.
                maxLength: 64
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$
                type: string
              maxSkew:
                default: 1
                description: The maxSkew for a pod that has no constraint of its own
                  on this key.
                maximum: 1000000
                minimum: 1
                type: integer
              mode:
                default: Enforce
                description: Audit records each decision in an annotation, and changes
                  no placement.
                enum:
                - Enforce
                - Audit
                type: string
              podSelector:
                description: The pods that are selected. The default is all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 64
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 16
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    maxProperties: 16
                    type: object
                type: object
              rebalance:
                description: How running pods are moved back into balance.
                properties:
                  after:
                    description: How long a skew must last before a pod is moved,
                      such as 10m. This applies only if it is longer than the cluster's
                      setting.
                    maxLength: 64
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$
                    type: string
                  evictFirst:
                    description: If false, Ballast never evicts a pod before its replacement
                      is Ready, even if a SpreadPolicy allows that.
                    type: boolean
                  mode:
                    description: Whether to move the pods. This applies only if it
                      is more cautious than the cluster's mode. Quote "Off" in YAML.
                    enum:
                    - "Off"
                    - Audit
                    - Enforce
                    type: string
                type: object
              topologyKey:
                description: The node label whose values are the domains.
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                type: string
              whenUnsatisfiable:
                default: ScheduleAnyway
                description: The whenUnsatisfiable for a pod that has no constraint
                  of its own on this key.
                enum:
                - DoNotSchedule
                - ScheduleAnyway
                type: string
            required:
            - topologyKey
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              domains:
                additionalProperties:
                  type: integer
                description: The governed pods in each domain, bound or pinned.
                type: object
              matchedPods:
                description: Pods that the selectors match.
                type: integer
              observedGeneration:
                type: integer
              overriddenBy:
                description: The first ten of the other policies that govern a pod
                  which this policy matches.
                items:
                  type: string
                type: array
              overriddenPods:
                description: Matched pods that another policy on the same key governs.
                type: integer
              overrides:
                description: The first ten of the other policies that match a pod
                  which this policy governs.
                items:
                  type: string
                type: array
              placements:
                description: For the first 20 workloads that this policy governs,
                  where their pods run and why.
                items:
                  properties:
                    domains:
                      additionalProperties:
                        type: integer
                      description: The workload's pods in each domain, bound or pinned.
                      type: object
                    message:
                      description: What the reason means.
                      type: string
                    reason:
                      description: Why the workload is or is not steered.
                      type: string
                    rebalance:
                      description: The mode in which the workload's pods are moved.
                      type: string
                    skew:
                      description: The workload's skew.
                      type: integer
                    steered:
                      description: Whether the next pod would get a pin or a preference.
                      type: boolean
                    workload:
                      description: The workload's kind and name.
                      type: string
                  type: object
                type: array
              skew:
                description: The worst skew among the workloads, measured against
                  their shares.
                type: integer
              workloads:
                description: Workloads that this policy governs.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: reservepolicies.kubeballast.io
spec:
  group: kubeballast.io
  names:
    categories:
    - ballast
    kind: ReservePolicy
    plural: reservepolicies
    singular: reservepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topologyKey
      name: Key
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Covered")].status
      name: Covered
      type: string
    - jsonPath: .status.conditions[?(@.type=="Held")].reason
      name: Reserve
      type: string
    - jsonPath: .status.nodesToAdd
      name: Nodes to add
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps enough spare room to replace the selected pods after the
          loss of any one domain, such as a zone.
        properties:
          spec:
            properties:
              mode:
                default: Enforce
                description: Audit works out the reserve and writes the status, but
                  runs no pods to hold the room.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: The namespaces whose pods are protected. The default
                  is all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              podSelector:
                description: The pods that are protected. The default is all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              topologyKey:
                description: The node label whose values are the domains.
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                type: string
            required:
            - topologyKey
            type: object
          status:
            properties:
              cannotFollow:
                description: The first 50 protected workloads whose lost pods could
                  not run in another domain even with room, and why. A pod with a
                  zonal volume is an example.
                items:
                  type: string
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              domains:
                items:
                  properties:
                    covered:
                      description: Whether the protected pods would find a node after
                        the loss of this domain. The pods under cannotFollow do not
                        count.
                      type: boolean
                    downSince:
                      description: When the domain went down. This is set only while
                        the domain is down.
                      format: date-time
                      type: string
                    held:
                      additionalProperties:
                        type: string
                      description: The room that idle pods hold in this domain, for
                        all policies together.
                      type: object
                    missing:
                      additionalProperties:
                        type: string
                      description: The part of the reserve for which this domain's
                        nodes have no room.
                      type: object
                    name:
                      type: string
                    nodesToAdd:
                      description: The nodes that would supply the missing room.
                      items:
                        type: string
                      type: array
                    reserve:
                      additionalProperties:
                        type: string
                      description: The room to keep in this domain, in case another
                        domain is lost.
                      type: object
                  type: object
                type: array
              nodesToAdd:
                description: How many nodes must be added so that the loss of any
                  one domain is covered.
                type: integer
              observedGeneration:
                type: integer
              protectedWorkloads:
                description: Workloads that the selectors match, and that have not
                  been waived.
                type: integer
              rivals:
                description: The first 50 unprotected workloads for which room is
                  kept too, because their pods could otherwise take a protected pod's
                  room.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: spreadpolicies.kubeballast.io
spec:
  group: kubeballast.io
  names:
    categories:
    - ballast
    kind: SpreadPolicy
    plural: spreadpolicies
    singular: spreadpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.topologyKey
      name: Key
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.matchedPods
      name: Pods
      type: integer
    - jsonPath: .status.skew
      name: Skew
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Valid")].status
      name: Valid
      type: string
    - jsonPath: .status.conditions[?(@.type=="DomainsFound")].status
      name: Found
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: How to spread the selected pods over the values of one node label.
        properties:
          spec:
            properties:
              allowOverride:
                description: If false, no NamespacedSpreadPolicy on this key applies
                  to the selected pods. It is true if left out.
                type: boolean
              domains:
                description: The domains to use. The default is every value that a
                  node has, each with weight 1.
                items:
                  properties:
                    min:
                      description: How many pods the domain gets before the weights
                        apply.
                      maximum: 1000000
                      minimum: 0
                      type: integer
                    name:
                      description: A value of the label.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    weight:
                      default: 1
                      description: The domain's share of the pods. For example, weights
                        of 7 and 3 give 70% and 30%. A domain with weight 0 is used
                        only as a last resort.
                      maximum: 1000000
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: at least one weight must be above 0
                  rule: size(self) == 0 || self.exists(d, !has(d.weight) || d.weight
                    != 0)
              fallbackAfter:
                description: How long a pod waits for its domain, such as 2m. Ballast
                  then replaces the pod with one that can run in another domain.
                maxLength: 64
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$
                type: string
              maxSkew:
                default: 1
                description: The maxSkew for a pod that has no constraint of its own
                  on this key.
                maximum: 1000000
                minimum: 1
                type: integer
              mode:
                default: Enforce
                description: Audit records each decision in an annotation, and changes
                  no placement.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: The namespaces whose pods are selected. The default is
                  all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              podSelector:
                description: The pods that are selected. The default is all of them.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: values must be given for In and NotIn, and only for
                          them
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              rebalance:
                description: How running pods are moved back into balance.
                properties:
                  after:
                    description: Replaces the flag --rebalance-after for the selected
                      pods. An example is 10m.
                    maxLength: 64
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$
                    type: string
                  evictFirst:
                    description: If a workload cannot run an extra pod, move a pod
                      by evicting it first. The workload then runs one pod short until
                      the replacement is Ready.
                    type: boolean
                  mode:
                    description: Replaces the flag --rebalance for the selected pods,
                      unless that flag is Off. Quote "Off" in YAML.
                    enum:
                    - "Off"
                    - Audit
                    - Enforce
                    type: string
                type: object
              topologyKey:
                description: The node label whose values are the domains.
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                type: string
              whenUnsatisfiable:
                default: ScheduleAnyway
                description: The whenUnsatisfiable for a pod that has no constraint
                  of its own on this key.
                enum:
                - DoNotSchedule
                - ScheduleAnyway
                type: string
            required:
            - topologyKey
            type: object
          status:
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              domains:
                additionalProperties:
                  type: integer
                description: The governed pods in each domain, bound or pinned.
                type: object
              matchedPods:
                description: Pods that the selectors match.
                type: integer
              observedGeneration:
                type: integer
              overriddenBy:
                description: The first ten of the other policies that govern a pod
                  which this policy matches.
                items:
                  type: string
                type: array
              overriddenPods:
                description: Matched pods that another policy on the same key governs.
                type: integer
              overrides:
                description: The first ten of the other policies that match a pod
                  which this policy governs.
                items:
                  type: string
                type: array
              skew:
                description: The worst skew among the workloads, measured against
                  their shares.
                type: integer
              workloads:
                description: Workloads that this policy governs.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
  namespace: ballast-system
rules:
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - ballast-callers
  - ballast-tls
  resources:
  - secrets
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - ballast
  - ballast-culler
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-culler
  namespace: ballast-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - ballast-culler-clocks
  resources:
  - configmaps
  verbs:
  - get
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-enforce
  namespace: ballast-system
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
rules:
- apiGroups:
  - ""
  resources:
  - pods
  - nodes
  - namespaces
  - resourcequotas
  - persistentvolumeclaims
  - persistentvolumes
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csidrivers
  - csinodes
  - volumeattachments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  - statefulsets
  - deployments
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceslices
  - deviceclasses
  - devicetaintrules
  - resourceclaims
  - resourceclaimtemplates
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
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
  - ""
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - spreadpolicies.kubeballast.io
  - namespacedspreadpolicies.kubeballast.io
  - capacitypolicies.kubeballast.io
  - reservepolicies.kubeballast.io
  - clusterinfos.kubeballast.io
  resources:
  - customresourcedefinitions
  verbs:
  - watch
- apiGroups:
  - kubeballast.io
  resources:
  - spreadpolicies
  - namespacedspreadpolicies
  - capacitypolicies
  - reservepolicies
  - clusterinfos
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - list
  - watch
  - create
- apiGroups:
  - ""
  resourceNames:
  - cluster-autoscaler-status
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterrolebindings
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.k8s.aws
  resources:
  - ec2nodeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - eks.amazonaws.com
  resources:
  - nodeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - kubeballast.io
  resources:
  - spreadpolicies/status
  - namespacedspreadpolicies/status
  - capacitypolicies/status
  - reservepolicies/status
  - clusterinfos/status
  verbs:
  - patch
- apiGroups:
  - scheduling.k8s.io
  resourceNames:
  - ballast-placeholder
  - ballast-reserve
  resources:
  - priorityclasses
  verbs:
  - get
- apiGroups:
  - scheduling.k8s.io
  resourceNames:
  - ballast-reserve
  resources:
  - priorityclasses
  verbs:
  - delete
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
  - admissionregistration.k8s.io
  resourceNames:
  - ballast
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - get
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-culler
rules:
- apiGroups:
  - kubeflow.org
  resources:
  - notebooks
  - workspaces
  verbs:
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - workspacekinds
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  - namespaces
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
- apiGroups:
  - metrics.k8s.io
  resources:
  - pods
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
  name: ballast-edit
rules:
- apiGroups:
  - kubeballast.io
  resources:
  - namespacedspreadpolicies
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-enforce
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-rebalance
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-report-reader
rules:
- apiGroups:
  - kubeballast.io
  resources:
  - capacityreports
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-undo
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: ballast-view
rules:
- apiGroups:
  - kubeballast.io
  resources:
  - namespacedspreadpolicies
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
  namespace: ballast-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ballast
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-culler
  namespace: ballast-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ballast-culler
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-enforce
  namespace: ballast-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ballast-enforce
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ballast
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-culler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ballast-culler
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-enforce
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ballast-enforce
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-rebalance
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ballast-rebalance
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-undo
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ballast-undo
subjects:
- kind: ServiceAccount
  name: ballast
  namespace: ballast-system
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
  namespace: ballast-system
spec:
  ports:
  - name: https
    port: 443
    targetPort: https
  selector:
    app.kubernetes.io/name: ballast
---
apiVersion: scheduling.k8s.io/v1
description: Above ordinary workloads and below the system classes. It evicts nobody
  to start.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
preemptionPolicy: Never
value: 1000000
---
apiVersion: scheduling.k8s.io/v1
description: For the idle pods that hold headroom. They evict nobody.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-placeholder
preemptionPolicy: Never
value: 1000000000
---
apiVersion: scheduling.k8s.io/v1
description: For the idle pods that hold a reserve. They give way to other pods.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast-reserve
preemptionPolicy: Never
value: -10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
  namespace: ballast-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: ballast
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: webhook
      labels:
        app.kubernetes.io/name: ballast
    spec:
      containers:
      - args:
        - serve
        - --listen=:8443
        - --ops-listen=:8080
        - --leader-elect
        - --namespace=$(POD_NAMESPACE)
        - --advertise=$(POD_IP):8443
        - --drain=5s
        - --mode=Audit
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        image: kube-ballast:0.1.0
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: ops
          timeoutSeconds: 5
        name: webhook
        ports:
        - containerPort: 8443
          name: https
        - containerPort: 8080
          name: ops
        readinessProbe:
          httpGet:
            path: /readyz
            port: ops
          periodSeconds: 2
          timeoutSeconds: 2
        resources:
          limits:
            cpu: "2"
            memory: 1Gi
          requests:
            cpu: 250m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: ops
          periodSeconds: 2
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      - args:
        - cull
        - --ops-listen=:8081
        - --leader-elect
        - --kubeflow
        - --namespace=$(POD_NAMESPACE)
        - --dry-run
        command:
        - ballast
        - supervise
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        envFrom:
        - configMapRef:
            name: ballast-culler-defaults
            optional: true
        - configMapRef:
            name: ballast-culler
            optional: true
        image: kube-ballast:0.1.0
        name: culler
        ports:
        - containerPort: 8081
          name: culler-ops
        resources:
          limits:
            cpu: "1"
            memory: 512Mi
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: ballast
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: ballast
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: ballast
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        nodeTaintsPolicy: Honor
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: DoNotSchedule
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: ballast
        matchLabelKeys:
        - pod-template-hash
        maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir:
          medium: Memory
          sizeLimit: 16Mi
        name: tmp
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
  namespace: ballast-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ballast
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
  namespace: ballast-system
spec:
  ingress:
  - ports:
    - port: https
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    - namespaceSelector:
        matchLabels:
          kubeballast.io/metrics: enabled
    ports:
    - port: ops
    - port: culler-ops
  podSelector:
    matchLabels:
      app.kubernetes.io/name: ballast
  policyTypes:
  - Ingress
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  annotations:
    admissions.enforcer/disabled: "true"
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: ballast
      namespace: ballast-system
      path: /mutate
      port: 443
  failurePolicy: Ignore
  name: spread.kubeballast.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - ballast-system
      - kube-system
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 2
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  annotations:
    admissions.enforcer/disabled: "true"
  labels:
    app.kubernetes.io/part-of: ballast
  name: ballast
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: ballast
      namespace: ballast-system
      path: /validate-binding
      port: 443
  failurePolicy: Ignore
  name: binding.kubeballast.io
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - ballast-system
      - kube-system
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    operations:
    - CREATE
    resources:
    - pods/binding
    scope: Namespaced
  sideEffects: NoneOnDryRun
  timeoutSeconds: 2
