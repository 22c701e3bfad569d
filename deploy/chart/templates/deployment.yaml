{{- $ports := include "tollgate.ports" . | fromYaml }}
{{- $clientCA := (.Values.clientCertificate).ca -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tollgate-controller
  {{- include "tollgate.namespaced" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # A node's ports serve one replica, and there may be no spare node.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tollgate.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- /* A replica reads the CA at its start. */}}
      {{- $checksum := empty $clientCA | ternary dict (dict "checksum/client-ca" (sha256sum (toString $clientCA))) }}
      {{- /* The webhook narrows the catch-all toleration; see values.yaml. */}}
      {{- $lint := dict "tollgate.dev/lint-ignore" "catch-all-toleration" }}
      annotations:
        {{- merge $checksum (.Values.podAnnotations | default dict) $lint | toYaml | nindent 8 }}
    spec:
      serviceAccountName: tollgate-controller
      # The pause before the stop, and the 30 s that a call under way can take.
      terminationGracePeriodSeconds: 40
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      # The node's resolver. The controller looks up no Service, and must start before the cluster's DNS does.
      dnsPolicy: Default
      {{- end }}
      {{- if $clientCA }}
      volumes:
      - {name: client-ca, configMap: {name: tollgate-client-ca}}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
      {{- end }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
      - name: controller
        image: {{ include "tollgate.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - --namespace={{ .Release.Namespace }}
        {{- range $feature := list "wildcards" "gates" "guards" }}
        {{- if not (get $.Values $feature).enabled }}
        - --{{ $feature }}=false
        {{- end }}
        {{- end }}
        {{- $failClosed := not (empty (include "tollgate.failClosed" .)) }}
        {{- if ne $failClosed .Values.guards.enabled }}
        - --fail-closed={{ $failClosed }}
        {{- end }}
        {{- if (.Values.relocation).enabled }}
        - --relocation
        {{- end }}
        {{- if not (include "tollgate.nodeWebhooks" .) }}
        - --node-webhooks=false
        {{- end }}
        {{- range $name, $default := dict "webhook" 9443 "metrics" 8080 "health" 8081 }}
        {{- if ne (int (get $ports $name)) $default }}
        - --{{ $name }}-address=:{{ get $ports $name }}
        {{- end }}
        {{- end }}
        {{- if $clientCA }}
        - --client-ca-file=/etc/tollgate/client-ca/ca.crt
        {{- range .Values.clientCertificate.names }}
        - {{ print "--client-name=" . | quote }}
        {{- end }}
        {{- end }}
        {{- if .Values.certManager.enabled }}
        - --external-certificate
        {{- end }}
        {{- range .Values.knownKeys }}
        - {{ print "--known-key=" . | quote }}
        {{- end }}
        {{- with .Values.logVerbosity }}
        - -v={{ . }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        ports:
        {{- range list "webhook" "metrics" "health" }}
        - {name: {{ . }}, containerPort: {{ get $ports . }}}
        {{- end }}
        {{- if $clientCA }}
        volumeMounts:
        - {name: client-ca, mountPath: /etc/tollgate/client-ca, readOnly: true}
        {{- end }}
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        lifecycle:
          # Keep answering until the API servers have dropped this endpoint. A call that fails
          # admits its pod without placement.
          preStop:
            sleep: {seconds: 5}
        {{- with .Values.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
{{- if .Values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tollgate-controller
  {{- include "tollgate.namespaced" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
{{- end }}
