{{/* A StatefulSet's name must leave room for its revision's hash in a label of 63 characters. */}}
{{- define "airlock.name" -}}
{{- $name := ternary .Release.Name (printf "%s-airlock" .Release.Name) (contains "airlock" .Release.Name) -}}
{{- if or (gt (len $name) 52) (not (regexMatch "^[a-z][a-z0-9-]*$" $name)) -}}
{{- fail (printf "choose another name for the release: %q must start with a letter, have no dot, and have at most 52 characters" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "airlock.selector" -}}
app.kubernetes.io/name: airlock
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "airlock.labels" -}}
{{ include "airlock.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{/* Takes a list: the chart's context, and what follows the release's name. */}}
{{- define "airlock.metadata" -}}
{{- $chart := first . -}}
name: {{ include "airlock.name" $chart }}{{ last . }}
namespace: {{ $chart.Release.Namespace | quote }}
labels:
  {{- include "airlock.labels" $chart | nindent 2 }}
{{- end -}}

{{- define "airlock.tokenSecret" -}}
{{ .Values.token.existingSecret | default (printf "%s-token" (include "airlock.name" .)) }}
{{- end -}}

{{- define "airlock.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "airlock.name" .)) }}
{{- end -}}
