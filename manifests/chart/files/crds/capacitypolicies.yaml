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
          description: What must stay free on the selected nodes. Overlapping policies combine to the strictest.
          type: object
          properties:
            spec:
              type: object
              properties:
                nodeSelector:
                  description: The nodes that are selected. Absent, all of them.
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
                  description: By resource, what stays unrequested on each node. A quantity, or a percentage of allocatable.
                  type: object
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0
                    pattern: '^(([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?|(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+)%)$'
                maxLimitRatio:
                  description: By resource, the most that limits may add up to, over allocatable. A container with no limit counts as its request.
                  type: object
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                    minimum: 0
                    exclusiveMinimum: true
                    maximum: 1000
                    pattern: '^([0-9]+\.?[0-9]*|\.[0-9]+)$'
                keepPerFree:
                  description: By device, what pods that do not use it must leave for each free one.
                  type: object
                  additionalProperties:
                    type: object
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                      minimum: 0
                      pattern: '^([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                pack:
                  description: Devices to keep usable, by resource (nvidia.com/gpu) or DeviceClass (gpu.nvidia.com). Packing ranks nodes and refuses none.
                  type: array
                  maxItems: 16
                  items: {type: string, pattern: '^[^/]+[/.][^/]+$'}
                exempt:
                  description: Pods that meet either test pass this policy. DaemonSet pods always do.
                  type: object
                  properties:
                    minPriority: {type: integer, format: int32}
                    podSelector:
                      type: object
                      properties: *selector
                mode:
                  description: Enforce refuses a node, Score ranks it last, and Audit only counts and logs.
                  type: string
                  enum: [Enforce, Score, Audit]
                  default: Enforce
                enforcement:
                  description: Extender needs a scheduler that calls Ballast. Placeholders, idle pods, hold headroom under any.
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
                  description: Nodes whose placeholder is holding the headroom, and those where it is waiting.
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
