{{/* Not empty if the pod takes /dev/kvm from the host, which only a privileged one may open. */}}
{{- define "airlock.privileged" -}}
{{- if and (eq .Values.accel "kvm") (not .Values.kvm.resource) }}yes{{ end -}}
{{- end -}}

{{/* docs/guides/kubernetes.md says what each is for, and a test tries the pod without each. */}}
{{- define "airlock.securityContext" -}}
readOnlyRootFilesystem: true
{{- if include "airlock.privileged" . }}
privileged: true
{{- else if .Values.jail }}
capabilities:
  drop: [ALL]
  add: [CHOWN, DAC_OVERRIDE, KILL, MKNOD, NET_ADMIN, NET_RAW, SETGID, SETUID, SYS_ADMIN, SYS_PTRACE]
{{- /* containerd's default profiles deny pivot_root and mount. */}}
seccompProfile: {type: Unconfined}
appArmorProfile: {type: Unconfined}
{{- else }}
allowPrivilegeEscalation: false
capabilities:
  drop: [ALL]
seccompProfile: {type: RuntimeDefault}
{{- end }}
{{- end -}}

{{- define "airlock.podSecurityContext" -}}
{{- if .Values.jail -}}
runAsUser: 0
runAsGroup: 0
{{- else -}}
runAsNonRoot: true
runAsUser: 65534
runAsGroup: 65534
fsGroup: 65534
fsGroupChangePolicy: OnRootMismatch
{{- end -}}
{{- end -}}
