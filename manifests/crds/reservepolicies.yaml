apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservepolicies.kubeballast.io
spec:
  group: kubeballast.io
  scope: Cluster
  names:
    kind: ReservePolicy
    plural: reservepolicies
    singular: reservepolicy
    categories: [ballast]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Key, type: string, jsonPath: .spec.topologyKey}
        - {name: Mode, type: string, jsonPath: .spec.mode}
        - {name: Covered, type: string, jsonPath: '.status.conditions[?(@.type=="Covered")].status'}
        - {name: Reserve, type: string, jsonPath: '.status.conditions[?(@.type=="Held")].reason'}
        - {name: Nodes to add, type: integer, jsonPath: .status.nodesToAdd}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Keeps enough spare room to replace the selected pods after the loss of any one domain, such as a zone.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [topologyKey]
              properties:
                namespaceSelector:
                  description: The namespaces whose pods are protected. The default is all of them.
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
                podSelector:
                  description: The pods that are protected. The default is all of them.
                  type: object
                  properties: *selector
                topologyKey:
                  description: The node label whose values are the domains.
                  type: string
                  maxLength: 317
                  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                mode:
                  description: Audit works out the reserve and writes the status, but runs no pods to hold the room.
                  type: string
                  enum: [Enforce, Audit]
                  default: Enforce
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                protectedWorkloads:
                  description: Workloads that the selectors match, and that have not been waived.
                  type: integer
                nodesToAdd:
                  description: How many nodes must be added so that the loss of any one domain is covered.
                  type: integer
                domains:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      covered:
                        description: Whether the protected pods would find a node after the loss of this domain. The pods under cannotFollow do not count.
                        type: boolean
                      reserve:
                        description: The room to keep in this domain, in case another domain is lost.
                        type: object
                        additionalProperties: {type: string}
                      held:
                        description: The room that idle pods hold in this domain, for all policies together.
                        type: object
                        additionalProperties: {type: string}
                      missing:
                        description: The part of the reserve for which this domain's nodes have no room.
                        type: object
                        additionalProperties: {type: string}
                      nodesToAdd:
                        description: The nodes that would supply the missing room.
                        type: array
                        items: {type: string}
                      downSince:
                        description: When the domain went down. This is set only while the domain is down.
                        type: string
                        format: date-time
                cannotFollow:
                  description: The first 50 protected workloads whose lost pods could not run in another domain even with room, and why. A pod with a zonal volume is an example.
                  type: array
                  items: {type: string}
                rivals:
                  description: The first 50 unprotected workloads for which room is kept too, because their pods could otherwise take a protected pod's room.
                  type: array
                  items: {type: string}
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
