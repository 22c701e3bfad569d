{{- if (.Values.relocation).enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tollgate-relocation
  labels:
    {{- include "tollgate.labels" . | nindent 4 }}
rules:
# A pod leaves only through the Eviction API, which obeys budgets.
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
# A dry run shows whether admission would take the next pod. The policy below allows nothing more.
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
# A workload's template is the next pod, and its strategy decides whether that may start first.
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets]
  verbs: [get, list, watch]
# So is a ReplicationController's.
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [get, list, watch]
# A Job with no retry left would fail if its pod were evicted.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, list, watch]
# A move is not begun if a budget would refuse its eviction.
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch]
# Volumes tie a pod to nodes, and some cannot serve two pods at once.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get, list, watch]
# The next pod must fit the namespace's quota, with the requests that it would be given.
- apiGroups: [""]
  resources: [resourcequotas, limitranges]
  verbs: [get, list, watch]
# One that selects by pod-template-hash would lose a pod that is released from its ReplicaSet.
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch]
# So would a NetworkPolicy.
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch]
# A RuntimeClass adds a selector, tolerations and overhead to the next pod.
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
# A PriorityClass says which pods it could preempt.
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [get, list, watch]
# A pool that can add a node is a place for the next pod. Karpenter need not be installed.
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tollgate-relocation
  labels:
    {{- include "tollgate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tollgate-relocation
subjects:
- kind: ServiceAccount
  name: tollgate-controller
  namespace: {{ .Release.Namespace | quote }}
---
# RBAC cannot tell a dry run from a real write.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tollgate-relocation
  labels:
    {{- include "tollgate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [pods]
      operations: [CREATE]
  matchConditions:
  - name: from-the-controller
    expression: request.userInfo.?username.orValue('') == 'system:serviceaccount:{{ .Release.Namespace }}:tollgate-controller'
  validations:
  - expression: request.?dryRun.orValue(false)
    reason: Forbidden
    message: Tollgate's controller may create a pod only as a dry run
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tollgate-relocation
  labels:
    {{- include "tollgate.labels" . | nindent 4 }}
spec:
  policyName: tollgate-relocation
  validationActions: [Deny]
{{- end }}
