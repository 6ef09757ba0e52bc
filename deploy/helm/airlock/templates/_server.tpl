{{/* The arguments of `airlock`. */}}
{{- define "airlock.arguments" -}}
- serve
- --data-dir=/var/lib/airlock
- --listen=0.0.0.0:8080
- --data-listen=0.0.0.0:8090
- --admin-token-file=/run/airlock/token/token
- --on-exit=suspend
{{- if eq .Values.accel "kvm" }}
- --accel=kvm
- --require-isolation
{{- else }}
- --accel=tcg
{{- end }}
{{- if not .Values.jail }}
- --jail=off
{{- end }}
{{- if not .Values.tls.plainHttp }}
- --tls-cert=/run/airlock/tls/tls.crt
- --tls-key=/run/airlock/tls/tls.key
- --advertise=https://$(POD_NAME).{{ include "airlock.name" . }}-nodes.{{ .Release.Namespace }}.svc:8080
{{- else }}
- --allow-plain-http
{{- if .Values.cluster.enabled }}
{{- /* Unlike its name, a new pod's address needs no wait for DNS. */}}
- --advertise=http://$(POD_IP):8080
{{- end }}
{{- end }}
{{- if .Values.cluster.enabled }}
{{- with .Values.cluster }}
- --node-name=$(POD_NAME)
- --takeover={{ .takeover }}
- --lease={{ int .leaseSeconds }}
- {{ printf "--etcd=%s" (join "," .etcd.urls) | quote }}
{{- if .etcd.existingSecret }}
- --etcd-ca=/run/airlock/etcd/ca.crt
- --etcd-cert=/run/airlock/etcd/tls.crt
- --etcd-key=/run/airlock/etcd/tls.key
{{- end }}
{{- if .encryptionSecret }}
- --encryption-key-file=/run/airlock/encryption/keys
{{- end }}
- {{ printf "--object-store=%s" .objectStore.bucket | quote }}
{{- with .objectStore.url }}
- {{ printf "--object-store-url=%s" . | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- range $flag, $value := .Values.settings }}
{{- if not (kindIs "invalid" $value) }}
{{- /* Helm would print a large number with an exponent, and the kubelet expands $(NAME). */}}
{{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
{{- if kindIs "slice" $value }}{{ $text = join "," $value }}{{ end }}
- {{ printf "--%s=%s" $flag $text | replace "$" "$$" | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "airlock.environment" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- if dig "limits" "memory" "" .Values.resources }}
{{- /* The server sees the host's free memory, and not how near the pod is to its limit. */}}
- name: AIRLOCK_MEMORY_BUDGET_MIB
  valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}
- name: AIRLOCK_OVERCOMMIT
  value: "0.8"
{{- end }}
{{- if and .Values.cluster.enabled .Values.cluster.objectStore.region }}
- name: AWS_REGION
  value: {{ .Values.cluster.objectStore.region | quote }}
{{- end }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "airlock.resources" -}}
{{- $resources := deepCopy .Values.resources -}}
{{- with .Values.kvm.resource -}}
{{- $resources = merge $resources (dict "limits" (dict . 1)) -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end -}}

{{/* The Secrets that are mounted in /run/airlock, by folder. */}}
{{- define "airlock.secrets" -}}
token: {{ include "airlock.tokenSecret" . | quote }}
{{- if not .Values.tls.plainHttp }}
tls: {{ include "airlock.tlsSecret" . | quote }}
{{- end }}
{{- if and .Values.cluster.enabled .Values.cluster.etcd.existingSecret }}
etcd: {{ quote .Values.cluster.etcd.existingSecret }}
{{- end }}
{{- if and .Values.cluster.enabled .Values.cluster.encryptionSecret }}
encryption: {{ quote .Values.cluster.encryptionSecret }}
{{- end }}
{{- end -}}
