# Generated from manifests/chart by `python -m tests.shipping.generate`.
apiVersion: v1
kind: Service
metadata:
  name: "ballast"
  namespace: "ballast-system"
spec:
  selector:
    app.kubernetes.io/name: "ballast"
  ports:
    - {name: https, port: 443, targetPort: https}
