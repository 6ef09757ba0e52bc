{{- if .Values.cluster.enabled -}}
# A node that drains needs others to take its sandboxes.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "airlock.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "airlock.selector" . | nindent 6 }}
{{- end }}
