apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterinfos.kubeballast.io
spec:
  group: kubeballast.io
  scope: Cluster
  names:
    kind: ClusterInfo
    plural: clusterinfos
    singular: clusterinfo
    categories: [ballast]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Nodes, type: integer, jsonPath: .status.nodes.schedulable}
        - {name: Millicores, type: integer, jsonPath: .status.available.cpu}
        - {name: Memory, type: integer, jsonPath: .status.available.memory}
        - {name: Updated, type: date, jsonPath: .status.lastUpdateTime}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
      schema:
        openAPIV3Schema:
          description: Publishes in its status how much room the schedulable nodes have left.
          type: object
          properties:
            spec:
              type: object
              properties:
                refreshInterval:
                  description: How often the status is written, such as 30s. At most once a second.
                  type: string
                  maxLength: 64
                  pattern: '^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$'
                  default: 30s
                nodeSelector:
                  description: The nodes that count. The default is all of them.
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
                excludePods:
                  description: Pods whose requests count as free room. Use this if a queue manager already counts its own pods. The default is no pods.
                  type: object
                  properties: *selector
            status:
              description: Amounts are millicores for cpu, and bytes or units otherwise.
              type: object
              properties:
                observedGeneration: {type: integer}
                lastUpdateTime: {type: string, format: date-time}
                available:
                  description: The free room on schedulable nodes, not counting the headroom that enforced policies keep.
                  type: object
                  additionalProperties: {type: integer}
                allocatable:
                  type: object
                  additionalProperties: {type: integer}
                requested:
                  type: object
                  additionalProperties: {type: integer}
                largestSlot:
                  description: The most that is free on any one schedulable node.
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      amount: {type: integer}
                      node: {type: string}
                devices:
                  description: The devices on schedulable nodes, by resource or DeviceClass. The kind is Card, MIGSlice, Share or DeviceClass.
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      kind: {type: string}
                      total: {type: integer}
                      allocated: {type: integer}
                      free: {type: integer}
                      cards: {type: integer}
                nodes:
                  type: object
                  properties:
                    all: {type: integer}
                    notReady: {type: integer}
                    cordoned: {type: integer}
                    tainted: {type: integer}
                    schedulable: {type: integer}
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
