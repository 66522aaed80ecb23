apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: ballast-certificate-namespace
replacements:
  # The second scheduler checks for the name from before the move, which its config.yaml holds.
  - source: {kind: Certificate, name: ballast, fieldPath: spec.dnsNames.0}
    targets:
      - select: {kind: Certificate, name: ballast}
        fieldPaths: [spec.dnsNames.2]
        options: {create: true}
  - source: {kind: Certificate, name: ballast, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Certificate, name: ballast}
        fieldPaths: [spec.dnsNames.0, spec.dnsNames.1]
        options: {delimiter: ., index: 1}
      - select: {group: admissionregistration.k8s.io, name: ballast}
        fieldPaths: ["metadata.annotations.[cert-manager.io/inject-ca-from]"]
        options: {delimiter: /, index: 0}
