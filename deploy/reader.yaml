# All that kubectl tollgate reads, and nothing else. It needs neither the chart nor the controller.
#
#   kubectl apply -f deploy/reader.yaml
#   kubectl create clusterrolebinding tollgate-readers --clusterrole=tollgate-reader --group=GROUP
#
# Whoever may list pods also sees the environment values that are written into them. Give others a snapshot instead.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tollgate-reader
rules:
# Taints, labels and room.
- {apiGroups: [""], resources: [nodes], verbs: [list]}
# Policies select namespaces by label, and annotations on them place pods.
- {apiGroups: [""], resources: [namespaces], verbs: [list]}
# What runs where, and the templates of the next pods. render gets a named workload whole.
- {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [get, list]}
# The same, for these kinds.
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list]}
# The same, for these kinds.
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list]}
# Why a controller could not create a pod, or Tollgate could not patch one. Only those reasons are listed.
- {apiGroups: [""], resources: [events], verbs: [list]}
# They add requests to a pod, or refuse it.
- {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list]}
# They add tolerations, selectors and overhead.
- {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
# Whether an eviction is allowed.
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
# Who preempts whom, and which pods wait for their group.
- {apiGroups: [scheduling.k8s.io], resources: [priorityclasses, podgroups], verbs: [list]}
# The scheduler spreads the pods of a Service.
- {apiGroups: [""], resources: [services], verbs: [list]}
# A volume ties its pod to some nodes.
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list]}
# Where a new volume can be made, and how many a node can attach.
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list]}
# Which devices exist, are tainted and are in use.
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices, devicetaintrules, resourceclaims, resourceclaimtemplates]
  verbs: [list]
# Tollgate's own rules, and their state.
- {apiGroups: [tollgate.dev], resources: [placementpolicies, nodegates, taintguards, relocations], verbs: [list]}
# A Relocation evicts a pod first if one of these selects it by pod-template-hash.
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
# The taint keys that the controller remembers, which wildcards match, and cluster-autoscaler's node groups.
# No other ConfigMap is read.
- {apiGroups: [""], resources: [configmaps], resourceNames: [tollgate-keys, cluster-autoscaler-status], verbs: [get]}
# Whether Tollgate is installed, and for which namespaces.
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [tollgate], verbs: [get]}
# Answers name what else may change a pod at admission.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
  verbs: [list]
# The same, for Kyverno.
- {apiGroups: [kyverno.io], resources: [clusterpolicies, policies], verbs: [list]}
# The same, for Kyverno's policies in CEL.
- {apiGroups: [policies.kyverno.io], resources: [mutatingpolicies], verbs: [list]}
# Nodes that Karpenter could add.
- {apiGroups: [karpenter.sh], resources: [nodepools, nodeoverlays], verbs: [list]}
# Nodes that cluster-autoscaler could add through Cluster API.
- {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments, machinepools], verbs: [list]}
# Taints that nodes start with.
- {apiGroups: [readiness.node.x-k8s.io], resources: [nodereadinessrules], verbs: [list]}
# Functions, and the placement that they share.
- {apiGroups: [openfaas.com], resources: [functions, profiles], verbs: [list]}
# Workspaces.
- {apiGroups: [workspace.devfile.io], resources: [devworkspaces], verbs: [list]}
# The placement that Che gives its workspaces.
- {apiGroups: [org.eclipse.che], resources: [checlusters], verbs: [list]}
