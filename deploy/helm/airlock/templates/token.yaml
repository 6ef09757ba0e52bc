{{- if not .Values.token.existingSecret -}}
{{- /* An upgrade keeps the token that clients have. */ -}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "airlock.tokenSecret" .) | dig "data" "token" "" -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "airlock.metadata" (list . "-token") | nindent 2 }}
data:
  token: {{ $kept | default (randBytes 32 | sha256sum | printf "alk_%s" | b64enc) | quote }}
{{- end }}
