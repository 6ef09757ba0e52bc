{{- include "airlock.check" . -}}
{{- $name := include "airlock.name" . -}}
{{- $cluster := .Values.cluster -}}
{{- $secrets := include "airlock.secrets" . | fromYaml -}}
{{- $scheme := .Values.tls.plainHttp | empty | ternary "HTTPS" "HTTP" -}}
{{- $drainSeconds := $cluster.enabled | ternary .Values.shutdown.drainSeconds 0 | int -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "airlock.metadata" (list . "") | nindent 2 }}
spec:
  serviceName: {{ $name }}-nodes
  replicas: {{ $cluster.enabled | ternary $cluster.nodes 1 | int }}
  # A node that is down must not keep the others from starting. Updates still go one by one.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "airlock.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "airlock.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # They would set variables that start with AIRLOCK_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add $drainSeconds (int .Values.shutdown.suspendSeconds) }}
      securityContext:
        {{- include "airlock.podSecurityContext" . | nindent 8 }}
      nodeSelector:
        {{- merge (dict) .Values.nodeSelector (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if .Values.affinity }}
      affinity:
        {{- toYaml .Values.affinity | nindent 8 }}
      {{- else if $cluster.enabled }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "airlock.selector" . | nindent 20 }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      containers:
        - name: airlock
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          {{- if .Values.jail }}
          command: [sh, /run/airlock/start/start.sh, airlock]
          {{- end }}
          args:
            {{- include "airlock.arguments" . | nindent 12 }}
          env:
            {{- include "airlock.environment" . | nindent 12 }}
          {{- if and $cluster.enabled $cluster.objectStore.existingSecret }}
          envFrom:
            - secretRef: {name: {{ quote $cluster.objectStore.existingSecret }}}
          {{- end }}
          ports:
            - {name: api, containerPort: 8080}
            - {name: data, containerPort: 8090}
          securityContext:
            {{- include "airlock.securityContext" . | nindent 12 }}
          resources:
            {{- include "airlock.resources" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          # A new version may have to rebuild the projections before it answers.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          # It is patient, since a restart interrupts every sandbox.
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if $cluster.enabled }}
          lifecycle:
            preStop:
              exec:
                # A drain that finds no room elsewhere must leave time for the suspends.
                command: [airlock, node, drain, --timeout={{ $drainSeconds }}]
          {{- end }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/airlock}
            - {name: cache, mountPath: /var/cache}
            - {name: tmp, mountPath: /tmp}
            {{- range $folder, $_ := $secrets }}
            - {name: {{ $folder }}, mountPath: /run/airlock/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- if .Values.jail }}
            - {name: start, mountPath: /run/airlock/start, readOnly: true}
            {{- end }}
            {{- if include "airlock.privileged" . }}
            - {name: kvm, mountPath: /dev/kvm}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- range $folder, $secret := $secrets }}
        - name: {{ $folder }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288} # 0440
        {{- end }}
        {{- if .Values.jail }}
        - name: start
          configMap: {name: {{ $name }}-start}
        {{- end }}
        {{- if include "airlock.privileged" . }}
        - name: kvm
          hostPath: {path: /dev/kvm, type: CharDevice}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
