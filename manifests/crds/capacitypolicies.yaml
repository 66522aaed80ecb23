apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitypolicies.kubeballast.io
spec:
  group: kubeballast.io
  scope: Cluster
  names:
    kind: CapacityPolicy
    plural: capacitypolicies
    singular: capacitypolicy
    categories: [ballast]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Enforcement, type: string, jsonPath: .spec.enforcement}
        - {name: Nodes, type: integer, jsonPath: .status.nodes}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Held, type: string, jsonPath: '.status.conditions[?(@.type=="HeadroomHeld")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: What must stay free on the selected nodes. If several policies select a node, the strictest rule holds.
          type: object
          properties:
            spec:
              type: object
              properties:
                nodeSelector:
                  description: The nodes that are selected. The default is all of them.
                  type: object
                  properties: &selector
                    matchLabels:
                      type: object
                      additionalProperties: {type: string}
                    matchExpressions:
                      type: array
                      maxItems: 64
                      items:
                        type: object
                        required: [key, operator]
                        properties:
                          key: {type: string}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            items: {type: string}
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: values must be given for In and NotIn, and only for them
                # Amounts have no type, because int-or-string would refuse an unquoted 0.5.
                headroom:
                  description: How much of each resource stays unrequested on each node. Give a quantity such as 2Gi, or a percentage of the node's allocatable amount.
                  type: object
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0
                    pattern: '^(([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?|(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+)%)$'
                maxLimitRatio:
                  description: For each resource, the pods' limits may add up to this many times the node's allocatable amount. For a container with no limit, its request counts.
                  type: object
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 1000
                    pattern: '^([0-9]+\.?[0-9]*|\.[0-9]+)$'
                keepPerFree:
                  description: For each kind of device, the resources that stay unrequested for each free device on a node. Pods that request the device may use those resources.
                  type: object
                  additionalProperties:
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      minimum: 0
                      pattern: '^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                pack:
                  description: The devices to pack, so that fewer go to waste. Name a resource such as nvidia.com/gpu, or a DeviceClass such as gpu.nvidia.com. Packing ranks nodes and refuses none.
                  type: array
                  maxItems: 16
                  items: {type: string, pattern: '^[^/]+[/.][^/]+$'}
                exempt:
                  description: The policy does not apply to a pod that has at least minPriority, or that matches podSelector. It never applies to a DaemonSet's pods.
                  type: object
                  properties:
                    minPriority: {type: integer, format: int32}
                    podSelector:
                      type: object
                      properties: *selector
                mode:
                  description: What happens if a pod would break a rule on a node. Enforce refuses the node, Score ranks the node last, and Audit only counts and logs.
                  type: string
                  enum: [Enforce, Score, Audit]
                  default: Enforce
                enforcement:
                  description: Extender needs a scheduler that calls Ballast. Placeholders holds the headroom with idle pods, and works under any scheduler.
                  type: string
                  enum: [Extender, Placeholders]
                  default: Extender
              # A map of amounts has no CEL type, so a rule reaches it only through dyn().
              x-kubernetes-validations:
                - rule: self.enforcement != 'Placeholders' || !has(self.exempt) || !(has(self.exempt.minPriority) || has(self.exempt.podSelector))
                  message: placeholders cannot honour exempt, since a pod of higher priority evicts real pods and not the placeholder; use enforcement Extender
                - rule: self.enforcement != 'Placeholders' || !has(self.pack) || size(self.pack) == 0
                  message: placeholders cannot pack, since they do not rank nodes; put pack in a policy with enforcement Extender
                - rule: self.enforcement != 'Placeholders' || self.mode != 'Score'
                  message: placeholders cannot honour mode Score, since they close room and do not rank nodes; use enforcement Extender
                - rule: self.enforcement != 'Placeholders' || !has(dyn(self).maxLimitRatio)
                  message: placeholders cannot honour maxLimitRatio, since the scheduler does not read limits; use enforcement Extender
                - rule: self.enforcement != 'Placeholders' || !has(dyn(self).keepPerFree)
                  message: placeholders cannot honour keepPerFree, since they keep out every pod alike; use enforcement Extender
                - rule: self.enforcement != 'Placeholders' || !has(dyn(self).headroom) || !('pods' in dyn(self).headroom)
                  message: placeholders cannot hold headroom for pods, since each takes one slot; use enforcement Extender
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                nodes:
                  description: Nodes that the selector matches.
                  type: integer
                placeholders:
                  description: How many nodes have a placeholder that holds the headroom, and how many have a placeholder that is waiting for room.
                  type: object
                  properties:
                    holding: {type: integer}
                    waiting: {type: integer}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
