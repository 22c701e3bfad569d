{{- define "tollgate.clientConfig" -}}
clientConfig:
  service: {namespace: {{ .namespace | quote }}, name: tollgate-webhook, port: 443, path: {{ .path }}}
admissionReviewVersions: [v1]
{{- end }}

{{- /* What the webhooks for namespaced objects have in common, within one group of namespaces. */}}
{{- define "tollgate.group" -}}
failurePolicy: {{ .failurePolicy }}
sideEffects: None
reinvocationPolicy: IfNeeded
timeoutSeconds: 5
namespaceSelector:
  matchExpressions:
  - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson .except }}}
  {{- with .only }}
  - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end }}

{{- /*
A cold cluster must start without Tollgate. So under Fail, the namespaces that it needs for that get a
second set of webhooks, which fail open.
*/}}
{{- $own := .Release.Namespace }}
{{- $groups := list (dict "prefix" "" "failurePolicy" "Ignore" "except" (list $own)) }}
{{- if eq .Values.failurePolicy "Fail" }}
  {{- $open := concat (list "kube-system") (.Values.failOpenNamespaces | default list) | uniq }}
  {{- $groups = list
    (dict "prefix" "" "failurePolicy" "Fail" "except" (append $open $own | uniq))
    (dict "prefix" "fail-open-" "failurePolicy" "Ignore" "except" (list $own) "only" $open) }}
{{- end }}
# Each caBundle is left out, so that applying this again keeps the one that was filled in.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: tollgate
  labels:
    {{- include "tollgate.labels" . | nindent 4 }}
  annotations:
    # Without this, AKS rewrites the namespace selectors.
    admissions.enforcer/disabled: "true"
    {{- if .Values.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ $own }}/tollgate-webhook
    {{- end }}
webhooks:
{{- range $groups }}
# Gives a new pod its placement.
- name: {{ .prefix }}pods.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/pods") | nindent 2 }}
  {{- include "tollgate.group" . | nindent 2 }}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [CREATE]
    scope: Namespaced
# Lets a bare pod's manifest be applied again, and gives a Pending pod its missing tolerations.
- name: {{ .prefix }}pod-updates.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/pods") | nindent 2 }}
  {{- include "tollgate.group" . | nindent 2 }}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [UPDATE]
    scope: Namespaced
  matchConditions:
  - name: placement-changed-or-touched
    expression: >-
      object.spec.?tolerations.orValue([]) != oldObject.spec.?tolerations.orValue([]) ||
      object.spec.?nodeSelector.orValue({}) != oldObject.spec.?nodeSelector.orValue({}) ||
      object.spec.?affinity != oldObject.spec.?affinity ||
      object.metadata.?annotations[?'tollgate.dev/touch'] != oldObject.metadata.?annotations[?'tollgate.dev/touch']
# Expands wildcards in templates, and warns of malformed annotations.
- name: {{ .prefix }}workloads.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/workloads") | nindent 2 }}
  {{- include "tollgate.group" . | nindent 2 }}
  rules:
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [deployments, replicasets, statefulsets]
    operations: [CREATE, UPDATE]
  - apiGroups: [batch]
    apiVersions: [v1]
    resources: [jobs, cronjobs]
    operations: [CREATE, UPDATE]
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [replicationcontrollers]
    operations: [CREATE, UPDATE]
  matchConditions:
  - name: not-generated
    expression: >-
      !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) &&
      (object.kind == 'ReplicaSet' && o.kind == 'Deployment' || object.kind == 'Job' && o.kind == 'CronJob'))
  - name: uses-tollgate
    expression: >-
      [has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec].exists(s,
      s.?template.?metadata.?annotations.orValue({}).exists(key, key.startsWith('tollgate.dev/')) ||
      s.?template.?spec.?tolerations.orValue([]).exists(t, t.?key.orValue('').startsWith('wildcard.tollgate.dev/') ||
      (t.?key.orValue('') + t.?value.orValue('')).matches('[^-A-Za-z0-9_./]')))
# The same for DaemonSets, whose templates also get tolerations from policies.
- name: {{ .prefix }}daemonsets.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/workloads") | nindent 2 }}
  {{- include "tollgate.group" . | nindent 2 }}
  rules:
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [daemonsets]
    operations: [CREATE, UPDATE]
  matchConditions:
  - name: template-changed-or-touched
    expression: >-
      oldObject == null || object.spec.template != oldObject.spec.template ||
      object.metadata.?annotations[?'tollgate.dev/touch'] != oldObject.metadata.?annotations[?'tollgate.dev/touch']
{{- end }}
# Keeps a new replica of Tollgate's own off nodes that are failing or about to go.
- name: replicas.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/replicas") | nindent 2 }}
  failurePolicy: Ignore
  sideEffects: None
  reinvocationPolicy: Never
  timeoutSeconds: 3
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: {{ quote $own }}}
  objectSelector:
    matchLabels:
      {{- include "tollgate.selector" . | nindent 6 }}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [CREATE]
    scope: Namespaced
{{- if include "tollgate.nodeWebhooks" . }}
# Protects a node's pods before a new NoExecute taint is stored. Lifecycle taints never wait for it.
- name: taints.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/taints") | nindent 2 }}
  failurePolicy: Ignore
  sideEffects: NoneOnDryRun
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 15
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [nodes]
    operations: [CREATE, UPDATE]
  matchConditions:
  - name: new-noexecute-or-pattern
    expression: >-
      object.spec.?taints.orValue([]).exists(t, (t.key + t.?value.orValue('')).matches('[^-A-Za-z0-9_./]') ||
      oldObject != null && t.effect == 'NoExecute' &&
      !oldObject.spec.?taints.orValue([]).exists(o, o.key == t.key && o.effect == t.effect && o.?value == t.?value) &&
      !t.key.matches('^(node[.](cloudprovider[.])?kubernetes[.]io|karpenter[.]sh|aws-node-termination-handler)/') &&
      !(t.key in ['ToBeDeletedByClusterAutoscaler', 'DeletionCandidateOfClusterAutoscaler',
      'cloud.google.com/impending-node-termination', 'remediator.kubernetes.azure.com/unschedulable']))
{{- end }}
# Warns the author of a namespace's annotations or of a policy. It changes nothing.
- name: notices.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/notices") | nindent 2 }}
  failurePolicy: Ignore
  sideEffects: None
  reinvocationPolicy: Never
  timeoutSeconds: 2
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [namespaces]
    operations: [CREATE, UPDATE]
  - apiGroups: [tollgate.dev]
    apiVersions: [v1alpha1]
    resources: [placementpolicies]
    operations: [CREATE, UPDATE]
  matchConditions:
  - name: may-draw-a-warning
    expression: >-
      object.metadata.?annotations.orValue({}).exists(key, key.startsWith('tollgate.dev/')) ||
      object.?spec.?tolerations.orValue([]).exists(t, t.?key.orValue('').contains('*')) ||
      (object.?spec.?nodeAffinity.hasValue() || object.?spec.?nodeSelector.hasValue()) &&
      (oldObject == null || object.spec != oldObject.spec)
{{- if .Values.gates.enabled }}
# Gives a node its gates' taints from its first moment, or when a label makes it match.
- name: gates.tollgate.dev
  {{- include "tollgate.clientConfig" (dict "namespace" $own "path" "/gates") | nindent 2 }}
  failurePolicy: Ignore
  sideEffects: None
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 3
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [nodes]
    operations: [CREATE, UPDATE]
  matchConditions:
  - name: new-or-relabelled
    expression: oldObject == null || object.metadata.?labels != oldObject.metadata.?labels
{{- end }}
