# Generated from spreadpolicies.yaml by `python -m tests.shipping.generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacedspreadpolicies.kubeballast.io
spec:
  group: kubeballast.io
  scope: Namespaced
  names:
    kind: NamespacedSpreadPolicy
    plural: namespacedspreadpolicies
    singular: namespacedspreadpolicy
    categories:
    - ballast
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Key
      type: string
      jsonPath: .spec.topologyKey
    - name: Mode
      type: string
      jsonPath: .spec.mode
    - name: Pods
      type: integer
      jsonPath: .status.matchedPods
    - name: Skew
      type: integer
      jsonPath: .status.skew
    - name: Valid
      type: string
      jsonPath: .status.conditions[?(@.type=="Valid")].status
    - name: Found
      type: string
      jsonPath: .status.conditions[?(@.type=="DomainsFound")].status
    - name: Applies
      type: string
      jsonPath: .status.conditions[?(@.type=="Applies")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A SpreadPolicy for the pods of its own namespace.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - topologyKey
            properties:
              podSelector:
                description: The pods that are selected. Absent, all of them.
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                      maxLength: 63
                    maxProperties: 16
                  matchExpressions:
                    type: array
                    maxItems: 16
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          items:
                            type: string
                            maxLength: 63
                          maxItems: 64
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: values must be given for In and NotIn, and only for them
              topologyKey:
                description: The node label whose values are the domains.
                type: string
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
              domains:
                description: The domains to use. Absent, those found on nodes, each with weight 1.
                type: array
                maxItems: 100
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-validations:
                - rule: size(self) == 0 || self.exists(d, !has(d.weight) || d.weight != 0)
                  message: at least one weight must be above 0
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: A value of the label.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                    weight:
                      description: The domain's share of the pods. With 0 it is a last resort.
                      type: integer
                      minimum: 0
                      maximum: 1000000
                      default: 1
                    min:
                      description: Pods that the domain gets before any weight applies.
                      type: integer
                      minimum: 0
                      maximum: 1000000
              maxSkew:
                description: For pods with no constraint of their own on the key.
                type: integer
                minimum: 1
                maximum: 1000000
                default: 1
              whenUnsatisfiable:
                description: For pods with no constraint of their own on the key.
                type: string
                enum:
                - DoNotSchedule
                - ScheduleAnyway
                default: ScheduleAnyway
              fallbackAfter:
                description: How long a pod waits for its domain before that is given up, such as 2m.
                type: string
                maxLength: 64
                pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$
              mode:
                description: Audit records each decision in an annotation, and changes no placement.
                type: string
                enum:
                - Enforce
                - Audit
                default: Enforce
              rebalance:
                description: How running pods are moved back into balance.
                type: object
                properties:
                  mode:
                    description: It applies only if it is more cautious than the cluster's. Quote "Off" in YAML.
                    type: string
                    enum:
                    - 'Off'
                    - Audit
                    - Enforce
                  after:
                    description: It applies only if it is longer than the cluster's, such as 10m.
                    type: string
                    maxLength: 64
                    pattern: ^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$
                  evictFirst:
                    description: If false, no pod is evicted first, although a SpreadPolicy allows that.
                    type: boolean
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              matchedPods:
                description: Pods that the selectors match.
                type: integer
              overriddenPods:
                description: Those of them that another policy on the same key governs.
                type: integer
              overriddenBy:
                description: The first ten of the policies that govern those pods.
                type: array
                items:
                  type: string
              overrides:
                description: The first ten of the policies that select a pod which this one governs.
                type: array
                items:
                  type: string
              workloads:
                description: Workloads that this policy governs.
                type: integer
              domains:
                description: The governed pods in each domain, bound or pinned.
                type: object
                additionalProperties:
                  type: integer
              skew:
                description: The worst skew among the workloads, measured against their shares.
                type: integer
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
              placements:
                description: Where the pods of the first 20 workloads that it governs run, and why.
                type: array
                items:
                  type: object
                  properties:
                    workload:
                      description: Its kind and name.
                      type: string
                    domains:
                      description: Its pods in each domain, bound or pinned.
                      type: object
                      additionalProperties:
                        type: integer
                    skew:
                      description: Its skew.
                      type: integer
                    steered:
                      description: Whether its next pod would get a pin or a preference.
                      type: boolean
                    reason:
                      description: The reason for that.
                      type: string
                    message:
                      description: What the reason means.
                      type: string
                    rebalance:
                      description: The mode in which its running pods are moved.
                      type: string
