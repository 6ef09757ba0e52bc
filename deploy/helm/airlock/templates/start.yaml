{{- if .Values.jail -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "airlock.metadata" (list . "-start") | nindent 2 }}
data:
  start.sh: |
    {{- .Files.Get "files/start.sh" | replace "\r\n" "\n" | nindent 4 }}
{{- end }}
