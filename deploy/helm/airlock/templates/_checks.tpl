{{/* The rules between values. Those for single values are in values.schema.json. */}}
{{- define "airlock.check" -}}
{{- if and (eq .Values.accel "kvm") (not .Values.jail) -}}
{{- fail "jail=false needs accel=emulation: with KVM, the server requires the full jail" -}}
{{- end -}}
{{- if and (eq .Values.accel "emulation") .Values.kvm.resource -}}
{{- fail "kvm.resource is of no use with accel=emulation: leave one of them out" -}}
{{- end -}}
{{- if and .Values.tls.plainHttp .Values.tls.existingSecret -}}
{{- fail "tls.existingSecret is of no use with tls.plainHttp=true: leave one of them out" -}}
{{- end -}}

{{- with .Values.cluster -}}
{{- if .enabled -}}
{{- if not .etcd.urls -}}
{{- fail "a cluster needs cluster.etcd.urls, such as {https://etcd.example.com:2379}" -}}
{{- end -}}
{{- if not .objectStore.bucket -}}
{{- fail "a cluster needs cluster.objectStore.bucket, such as s3://sandboxes" -}}
{{- end -}}
{{- if and $.Release.IsInstall (not .encryptionSecret) -}}
{{- fail "a new cluster needs cluster.encryptionSecret, a Secret whose key \"keys\" holds 64 hex digits" -}}
{{- end -}}
{{- else if or .etcd.urls .objectStore.bucket -}}
{{- fail "etcd and the object store are of no use without cluster.enabled=true" -}}
{{- end -}}
{{- end -}}

{{- $owners := dict
  "accel" "set accel" "require-isolation" "set accel" "jail" "set jail"
  "admin-token-file" "set token.existingSecret"
  "tls-cert" "set tls.existingSecret" "tls-key" "set tls.existingSecret"
  "allow-plain-http" "set tls.plainHttp"
  "etcd" "set cluster.etcd.urls" "etcd-ca" "set cluster.etcd.existingSecret"
  "etcd-cert" "set cluster.etcd.existingSecret" "etcd-key" "set cluster.etcd.existingSecret"
  "object-store" "set cluster.objectStore.bucket" "object-store-url" "set cluster.objectStore.url"
  "encryption-key-file" "set cluster.encryptionSecret"
  "takeover" "set cluster.takeover" "lease" "set cluster.leaseSeconds"
  "node-name" "a node is named after its pod" "advertise" "each pod advertises its own address"
  "data-dir" "it is the volume" "listen" "the Services need it" "data-listen" "the Services need it"
  "cgroup-parent" "VMs stay in the pod's cgroup"
  "on-exit" "a pod's end kills its VMs, so they must be suspended" -}}
{{- range $flag, $_ := .Values.settings -}}
{{- if hasKey $owners $flag -}}
{{- fail (printf "settings.%s is the chart's to give: %s" $flag (get $owners $flag)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
