apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: spreadpolicies.kubeballast.io
spec:
  group: kubeballast.io
  scope: Cluster
  names:
    kind: SpreadPolicy
    plural: spreadpolicies
    singular: spreadpolicy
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
        - {name: Pods, type: integer, jsonPath: .status.matchedPods}
        - {name: Skew, type: integer, jsonPath: .status.skew}
        - {name: Valid, type: string, jsonPath: '.status.conditions[?(@.type=="Valid")].status'}
        - {name: Found, type: string, jsonPath: '.status.conditions[?(@.type=="DomainsFound")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: How to spread the selected pods over the values of one node label.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [topologyKey]
              properties:
                namespaceSelector:
                  description: The namespaces whose pods are selected. The default is all of them.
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
                  description: The pods that are selected. The default is all of them.
                  type: object
                  properties: *selector
                topologyKey:
                  description: The node label whose values are the domains.
                  type: string
                  maxLength: 317
                  pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                domains:
                  description: The domains to use. The default is every value that a node has, each with weight 1.
                  type: array
                  maxItems: 100
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  x-kubernetes-validations:
                    - rule: size(self) == 0 || self.exists(d, !has(d.weight) || d.weight != 0)
                      message: at least one weight must be above 0
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        description: A value of the label.
                        type: string
                        maxLength: 63
                        pattern: '^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$'
                      weight:
                        description: The domain's share of the pods. For example, weights of 7 and 3 give 70% and 30%. A domain with weight 0 is used only as a last resort.
                        type: integer
                        minimum: 0
                        maximum: 1000000
                        default: 1
                      min:
                        description: How many pods the domain gets before the weights apply.
                        type: integer
                        minimum: 0
                        maximum: 1000000
                maxSkew:
                  description: The maxSkew for a pod that has no constraint of its own on this key.
                  type: integer
                  minimum: 1
                  maximum: 1000000
                  default: 1
                whenUnsatisfiable:
                  description: The whenUnsatisfiable for a pod that has no constraint of its own on this key.
                  type: string
                  enum: [DoNotSchedule, ScheduleAnyway]
                  default: ScheduleAnyway
                fallbackAfter:
                  description: How long a pod waits for its domain, such as 2m. Ballast then replaces the pod with one that can run in another domain.
                  type: string
                  maxLength: 64
                  pattern: '^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$'
                mode:
                  description: Audit records each decision in an annotation, and changes no placement.
                  type: string
                  enum: [Enforce, Audit]
                  default: Enforce
                allowOverride:
                  description: If false, no NamespacedSpreadPolicy on this key applies to the selected pods. It is true if left out.
                  type: boolean
                rebalance:
                  description: How running pods are moved back into balance.
                  type: object
                  properties:
                    mode:
                      description: Replaces the flag --rebalance for the selected pods, unless that flag is Off. Quote "Off" in YAML.
                      type: string
                      enum: ["Off", Audit, Enforce]
                    after:
                      description: Replaces the flag --rebalance-after for the selected pods. An example is 10m.
                      type: string
                      maxLength: 64
                      pattern: '^([0-9]{1,9}(\.[0-9]{1,9})?(ms|s|m|h|d)){1,5}$'
                    evictFirst:
                      description: If a workload cannot run an extra pod, move a pod by evicting it first. The workload then runs one pod short until the replacement is Ready.
                      type: boolean
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                matchedPods:
                  description: Pods that the selectors match.
                  type: integer
                overriddenPods:
                  description: Matched pods that another policy on the same key governs.
                  type: integer
                overriddenBy:
                  description: The first ten of the other policies that govern a pod which this policy matches.
                  type: array
                  items: {type: string}
                overrides:
                  description: The first ten of the other policies that match a pod which this policy governs.
                  type: array
                  items: {type: string}
                workloads:
                  description: Workloads that this policy governs.
                  type: integer
                domains:
                  description: The governed pods in each domain, bound or pinned.
                  type: object
                  additionalProperties: {type: integer}
                skew:
                  description: The worst skew among the workloads, measured against their shares.
                  type: integer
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
