apiVersion: v1
kind: Service
metadata:
  {{- include "airlock.metadata" (list . "") | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "airlock.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
    - {name: data, port: 8090, targetPort: data}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "airlock.metadata" (list . "-nodes") | nindent 2 }}
spec:
  clusterIP: None
  # A node that is draining is not ready, and the others must still reach it.
  publishNotReadyAddresses: true
  selector:
    {{- include "airlock.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
