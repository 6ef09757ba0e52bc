{{- if not (or .Values.tls.existingSecret .Values.tls.plainHttp) -}}
{{- /* An upgrade keeps the certificate that clients trust. */ -}}
{{- $data := lookup "v1" "Secret" .Release.Namespace (include "airlock.tlsSecret" .) | dig "data" dict -}}
{{- if not $data -}}
{{- $name := include "airlock.name" . -}}
{{- $service := printf "%s.%s" $name .Release.Namespace -}}
{{- $nodes := printf "*.%s-nodes.%s.svc" $name .Release.Namespace -}}
{{- $hosts := list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service) $nodes "localhost" -}}
{{- /* The authority's key is stored nowhere, so it can vouch for no other server. */ -}}
{{- $authority := genCA (printf "%s authority" $name) 3650 -}}
{{- $server := genSignedCert $name (list "127.0.0.1") $hosts 3650 $authority -}}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (print $server.Cert $authority.Cert | b64enc) "tls.key" (b64enc $server.Key) -}}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "airlock.metadata" (list . "-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
