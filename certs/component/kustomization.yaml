# Adds cert-manager's certificates to any overlay, when listed under `components`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - cert-manager.yaml
patches:
  # cainjector keeps the caBundles.
  - target: {group: admissionregistration.k8s.io, name: ballast}
    patch: |-
      apiVersion: admissionregistration.k8s.io/v1
      kind: any
      metadata:
        name: ballast
        annotations:
          cert-manager.io/inject-ca-from: ballast-system/ballast
  # The whole Secret is mounted, since the kubelet never updates a subPath.
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: ballast, namespace: ballast-system}
      spec:
        template:
          spec:
            containers:
              - name: webhook
                env:
                  - {name: BALLAST_TLS_CERT_FILE, value: /etc/ballast/tls/tls.crt}
                  - {name: BALLAST_TLS_KEY_FILE, value: /etc/ballast/tls/tls.key}
                  - {name: BALLAST_TLS_CA_FILE, value: /etc/ballast/tls/ca.crt}
                volumeMounts:
                  - {name: tls, mountPath: /etc/ballast/tls, readOnly: true}
            volumes:
              - name: tls
                secret: {secretName: ballast-tls}
