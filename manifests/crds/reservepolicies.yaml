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
          description: Spare room for the selected pods, against the loss of any one domain.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [topologyKey]
              properties:
                namespaceSelector:
                  description: The namespaces whose pods are protected. Absent, all of them.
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
                  description: The pods that are protected. Absent, all of them.
                  type: object
                  properties: *selector
                topologyKey:
                  description: The node label whose values are the domains.
                  type: string
                  maxLength: 317
                  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                mode:
                  description: Audit works out the reserve and its status, and holds nothing.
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
                  description: The nodes that it takes to cover every loss.
                  type: integer
                domains:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      covered:
                        description: Whether the protected pods that could follow would find a node after its loss.
                        type: boolean
                      reserve:
                        description: The room to keep in it, for the loss of the others.
                        type: object
                        additionalProperties: {type: string}
                      held:
                        description: What pause pods hold in it, for all policies together.
                        type: object
                        additionalProperties: {type: string}
                      missing:
                        description: The part of the reserve that its nodes lack.
                        type: object
                        additionalProperties: {type: string}
                      nodesToAdd:
                        description: The nodes that would supply that part.
                        type: array
                        items: {type: string}
                      downSince:
                        description: Set while the domain is down.
                        type: string
                        format: date-time
                cannotFollow:
                  description: The first 50 protected workloads with pods that no room would bring back, and why.
                  type: array
                  items: {type: string}
                rivals:
                  description: The first 50 unprotected workloads that get room, because they could take it first.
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
