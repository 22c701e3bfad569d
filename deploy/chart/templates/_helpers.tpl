{{/*
A cluster has one Tollgate, so objects have fixed names whatever the release is called. The controller
and the plugin look for them by those names.
*/}}

{{- define "tollgate.labels" -}}
app.kubernetes.io/name: tollgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_." }}
{{- end }}

{{- define "tollgate.selector" -}}
app.kubernetes.io/name: tollgate
app.kubernetes.io/component: controller
{{- end }}

{{/* The rest of the metadata of an object in the release's namespace. */}}
{{- define "tollgate.namespaced" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "tollgate.labels" . | nindent 2 }}
{{- end }}

{{- define "tollgate.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else -}}
{{ .repository }}:{{ .tag | default $.Chart.AppVersion | replace "+" "_" }}
{{- end -}}
{{- end -}}
{{- end }}

{{/*
helm upgrade --reuse-values brings no defaults for values that the last release lacked. So templates read
such values in parentheses, as (.Values.a).b, and these two helpers repeat their defaults.
*/}}

{{- define "tollgate.ports" -}}
{{ merge (dict) (.Values.ports | default dict) (dict "webhook" 9443 "metrics" 8080 "health" 8081) | toYaml }}
{{- end }}

{{/* Empty when they are off. */}}
{{- define "tollgate.nodeWebhooks" -}}
{{ if dig "enabled" true (.Values.nodeWebhooks | default dict) }}true{{ end }}
{{- end }}

{{/* Empty when it is off. */}}
{{- define "tollgate.failClosed" -}}
{{ if dig "enabled" .Values.guards.enabled (.Values.failClosed | default dict) }}true{{ end }}
{{- end }}
