apiVersion: v1
kind: Service
metadata:
  {{- include "ballast.metadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    {{- include "ballast.selector" (dict "root" .) | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
