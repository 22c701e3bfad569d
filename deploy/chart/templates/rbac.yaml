apiVersion: v1
kind: ServiceAccount
metadata:
  name: tollgate-controller
  {{- include "tollgate.namespaced" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tollgate-controller
  labels:
    {{- include "tollgate.labels" . | nindent 4 }}
rules:
# Policies select namespaces by label, and namespaces carry annotations. get is for a namespace
# that is too new to be in the cache.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get, list, watch]
# Nodes' taints are the keys that wildcards match, and their labels decide whether a pod may name one.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# A Pending pod gets its missing tolerations, and a running one those for a new NoExecute taint.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
# A DaemonSet picks nodes by its template, so new keys and policies have to reach that.
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [get, list, watch, patch]
# A revision that gives the changed template the old hash keeps its pods from restarting.
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get, list, create, patch, delete]
{{- if .Values.wildcards.enabled }}
# A rollback must keep the keys of its old ReplicaSet, or the pods of that would be replaced too.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
# Karpenter's pools declare taint keys before any node has them. It need not be installed.
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [list, watch]
# So do node-readiness-controller's rules.
- apiGroups: [readiness.node.x-k8s.io]
  resources: [nodereadinessrules]
  verbs: [list, watch]
{{- end }}
# The webhook answers from a cache of the policies.
- apiGroups: [tollgate.dev]
  resources: [placementpolicies]
  verbs: [list, watch]
# The Ready condition.
- apiGroups: [tollgate.dev]
  resources: [placementpolicies/status]
  verbs: [patch]
{{- if .Values.gates.enabled }}
# Gates: their finalizer keeps a deleted one until its taints are gone.
- apiGroups: [tollgate.dev]
  resources: [nodegates]
  verbs: [list, watch, patch]
# A gate's counts and conditions.
- apiGroups: [tollgate.dev]
  resources: [nodegates/status]
  verbs: [update]
# Gates put their taints and records on nodes, and take them off.
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
{{- end }}
{{- if .Values.guards.enabled }}
# The webhook must know the guards, so that it adds nothing that they refuse.
- apiGroups: [tollgate.dev]
  resources: [taintguards]
  verbs: [list, watch]
# A guard's condition, and the DaemonSets that it stops.
- apiGroups: [tollgate.dev]
  resources: [taintguards/status]
  verbs: [update]
{{- end }}
{{- if or .Values.guards.enabled (include "tollgate.failClosed" .) }}
# The admission policies that are made from guards and from failClosed. RBAC cannot limit these to Tollgate's own.
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [list, watch, create, update, delete]
{{- end }}
# Relocations. With relocation.enabled off, each is told so. The rights to move pods are in tollgate-relocation.
- apiGroups: [tollgate.dev]
  resources: [relocations]
  verbs: [get, list, watch]
# A Relocation's counts and conditions.
- apiGroups: [tollgate.dev]
  resources: [relocations/status]
  verbs: [update, patch]
# A pod that a move has released is given back to its ReplicaSet, also once relocation.enabled is off.
- apiGroups: [apps]
  resources: [deployments, replicasets]
  verbs: [get]
# A policy can import OpenFaaS's profiles. OpenFaaS need not be installed.
- apiGroups: [openfaas.com]
  resources: [profiles]
  verbs: [list, watch]
# Events report malformed annotations and late tolerations. patch counts repeats.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
# A replica is ready only while the caBundle of its own webhooks trusts its certificate.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [tollgate]
  verbs: [get, list, watch]
{{- if not .Values.certManager.enabled }}
# The controller keeps that caBundle current.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [tollgate]
  verbs: [patch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tollgate-controller
  labels:
    {{- include "tollgate.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tollgate-controller
subjects:
- kind: ServiceAccount
  name: tollgate-controller
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tollgate-controller
  {{- include "tollgate.namespaced" . | nindent 2 }}
rules:
# The certificate is served from a watch on its Secret.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [tollgate-webhook-tls]
  verbs: [get, list, watch]
{{- if not .Values.certManager.enabled }}
# The controller renews it. A deleted Secret is made again by server-side apply (patch and create), the
# one way of creating that RBAC can limit to a name.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [tollgate-webhook-tls]
  verbs: [create, patch, update]
{{- end }}
# The replicas agree on since when a taint has been held back. If deleted, it is made again by server-side apply.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [tollgate-holds]
  verbs: [get, create, patch, update]
{{- if .Values.wildcards.enabled }}
# The known taint keys outlive a restart, and reach the other replicas.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [tollgate-keys]
  verbs: [get, list, watch, create, patch, update]
{{- end }}
# A Pending replica that the scheduler keeps sending to a node under pressure is replaced.
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
# Leader election: one replica runs the reconcilers.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [tollgate-controller]
  verbs: [get, update]
# Leader election makes a deleted Lease again with a POST, which RBAC cannot limit to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
# Leader election announces a new leader through the core events API.
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tollgate-controller
  {{- include "tollgate.namespaced" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tollgate-controller
subjects:
- kind: ServiceAccount
  name: tollgate-controller
  namespace: {{ .Release.Namespace | quote }}
