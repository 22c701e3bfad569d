{{- /* Mistakes that the schema cannot see. This file renders no object. */ -}}

{{- range $feature, $kind := dict "gates" "NodeGate" "guards" "TaintGuard" }}
  {{- if and (not (get $.Values $feature).enabled) ($.Capabilities.APIVersions.Has (print "tollgate.dev/v1alpha1/" $kind)) }}
    {{- range (lookup "tollgate.dev/v1alpha1" $kind "" "").items }}
      {{- fail (printf "%s.enabled=false would leave %s %s with nothing to look after it; first run: kubectl delete %ss --all" $feature $kind .metadata.name (lower $kind)) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if not (include "tollgate.failClosed" .) }}
  {{- $specs := deepCopy (.Values.policies | default dict) }}
  {{- if .Capabilities.APIVersions.Has "tollgate.dev/v1alpha1/PlacementPolicy" }}
    {{- range (lookup "tollgate.dev/v1alpha1" "PlacementPolicy" "" "").items }}
      {{- if .spec.failClosed }}
        {{- $_ := set $specs .metadata.name .spec }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- range $name, $spec := $specs }}
    {{- if ($spec).failClosed }}
      {{- fail (printf "nothing would look after the admission policy of PlacementPolicy %s; set failClosed.enabled=true, or first take failClosed out of it" $name) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- if and .Values.knownKeys (not .Values.wildcards.enabled) }}
  {{- fail "knownKeys serve only wildcards; remove them, or set wildcards.enabled=true" }}
{{- end }}

{{- /* The rights and the webhooks follow these values, so the flags must not differ from them. */ -}}
{{- $values := dict "--wildcards" "wildcards.enabled" "--gates" "gates.enabled" "--guards" "guards.enabled" "--external-certificate" "certManager.enabled" "--namespace" "helm's --namespace" }}
{{- $values = merge $values (dict "--fail-closed" "failClosed.enabled" "--relocation" "relocation.enabled" "--node-webhooks" "nodeWebhooks.enabled" "--client-ca-file" "clientCertificate.ca" "--client-name" "clientCertificate.names") }}
{{- $values = merge $values (dict "--webhook-address" "ports.webhook" "--health-address" "ports.health" "--metrics-address" "ports.metrics") }}
{{- range .Values.extraArgs }}
  {{- $flag := splitList "=" . | first }}
  {{- with get $values $flag }}
    {{- fail (printf "extraArgs may not hold %s; use %s" $flag .) }}
  {{- end }}
  {{- if and (regexMatch "^--leader-elect=(0|f|F|false|False|FALSE)$" .) (gt (int $.Values.replicas) 1) }}
    {{- fail "extraArgs turns leader election off, so every replica would reconcile; remove that, or set replicas=1" }}
  {{- end }}
{{- end }}

{{- range $key, $_ := include "tollgate.selector" . | fromYaml }}
  {{- if hasKey ($.Values.podLabels | default dict) $key }}
    {{- fail (printf "podLabels may not hold %s, which selects the replicas; use another key" $key) }}
  {{- end }}
{{- end }}

{{- if and .Values.gates.enabled (not (include "tollgate.nodeWebhooks" .)) }}
  {{- fail "gates need the node webhooks, to taint a node before pods reach it and to protect pods from that taint; set gates.enabled=false too" }}
{{- end }}

{{- $ports := include "tollgate.ports" . | fromYaml }}
{{- if ne (values $ports | uniq | len) 3 }}
  {{- fail "ports.webhook, ports.metrics and ports.health must differ" }}
{{- end }}
{{- range $name, $port := $ports }}
  {{- if and $.Values.hostNetwork (has (int $port) (list 10248 10249 10250 10256)) }}
    {{- fail (printf "with hostNetwork, ports.%s=%v is taken by the kubelet or kube-proxy; choose another" $name $port) }}
  {{- end }}
{{- end }}

{{- if (.Values.networkPolicy).enabled }}
  {{- if .Values.hostNetwork }}
    {{- fail "a NetworkPolicy does not cover pods with hostNetwork; set networkPolicy.enabled=false, and use the nodes' firewall" }}
  {{- end }}
  {{- if not .Values.networkPolicy.webhookFrom }}
    {{- fail "networkPolicy.webhookFrom must name the API servers, or the agents of their tunnel, such as [{ipBlock: {cidr: 192.0.2.0/28}}]" }}
  {{- end }}
{{- end }}

{{- if and (.Values.resourceQuota).enabled (not .Values.priorityClassName) }}
  {{- fail "resourceQuota is for a priority class; set priorityClassName=system-cluster-critical, or resourceQuota.enabled=false" }}
{{- end }}

{{- if and (.Values.clientCertificate).names (not (.Values.clientCertificate).ca) }}
  {{- fail "clientCertificate.names needs the CA that signs those certificates; pass --set-file clientCertificate.ca=FILE" }}
{{- end }}
