# docs/reference/chart-values.md is generated from the headings and comments of this file.

## Image

image:
  # Where you pushed the image. No image is published, so push the archive that `make dist` writes, and name it here.
  repository: registry.example.com/tollgate-controller
  # The image's tag. Empty means the chart's appVersion.
  tag: ""
  # The image's digest, as `sha256:...`. It wins over the tag.
  digest: ""
  # Always, IfNotPresent or Never.
  pullPolicy: IfNotPresent
  # The names of pull secrets in the release's namespace.
  pullSecrets: []

## Availability

# How many pods run. Every replica answers admission, and the leader also runs the reconcilers.
replicas: 2

# What becomes of a pod or workload while no replica answers. Ignore admits it without its placement, and Fail refuses it.
# Fail never applies to nodes, namespaces, kube-system or the release's namespace.
failurePolicy: Ignore
# More namespaces that Fail does not apply to. Name those without which Tollgate's pods cannot start,
# such as those of your CNI and your node autoscaler.
failOpenNamespaces: []

podDisruptionBudget:
  # Let only one replica be evicted at a time. A replica that is not ready may always be evicted.
  enabled: true

# The pods' priority class. It is empty so that installing Tollgate preempts nothing.
# With `failurePolicy: Fail`, use `system-cluster-critical`.
priorityClassName: ""
resourceQuota:
  # Create a quota for that class. Without one, GKE admits no critical pod outside kube-system.
  enabled: false

## Features
# Turning a feature off also takes away the rights and webhooks that only it needs.

wildcards:
  # Expand * in toleration keys.
  enabled: true
gates:
  # Apply NodeGates. With this off, the controller cannot write to nodes.
  enabled: true
guards:
  # Apply TaintGuards. With this off, the controller cannot write admission policies, unless `failClosed.enabled` is true.
  enabled: true
# Set `failClosed.enabled` to say whether the failClosed of policies is applied. By default it follows `guards.enabled`,
# since it needs the same rights.
failClosed: {}
relocation:
  # Apply Relocations. With this on, the controller may evict any pod that its budget lets go.
  enabled: false

nodeWebhooks:
  # Register the webhooks for nodes. Turn this off for GKE Autopilot, which refuses them. Gates must then be off too,
  # and a NoExecute taint whose key is not known yet evicts pods that a wildcard covers.
  enabled: true

# Taints, as `key[:Effect]`, that wildcards match although no node has them yet.
knownKeys: []

# PlacementPolicies to install, as a map from each name to its spec.
policies: {}
#  functions-on-spot:
#    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openfaas-fn}}
#    tolerations: [{key: dedicated, value: functions, effect: NoSchedule}]

## Network and certificates
# docs/tasks/managed-clouds.md says which of these each cloud needs.

ports:
  # The webhook's port. The firewall of a private GKE cluster lets the API server reach a webhook on 10250.
  # The three ports must differ, and be 1024 or higher.
  webhook: 9443
  # The port for metrics.
  metrics: 8080
  # The port for the probes.
  health: 8081
# Run on the host's network. Use it if the API server cannot reach the pod network, as on EKS with an overlay CNI. All three ports
# must be free on the nodes, each replica needs a node of its own, and the namespace must allow privileged pods.
hostNetwork: false

networkPolicy:
  # Create a NetworkPolicy that lets only the peers below reach the replicas. Write both lists as a NetworkPolicy's `from`.
  enabled: false
  # Who may reach the webhook: the API servers, or the agents of their tunnel.
  webhookFrom: []
  # Who may reach the metrics.
  metricsFrom: []

certManager:
  # Have cert-manager issue the webhook's certificate and fill in the caBundle. The controller then only reads them.
  enabled: false
  # The `name`, `kind` and `group` of an issuer that supplies `ca.crt`. Empty makes a CA for Tollgate alone.
  issuerRef: {}

clientCertificate:
  # CA certificates, as PEM. If set, the webhook answers only callers with a certificate from one of them.
  ca: ""
  # The common names that may call. Empty means any.
  names: []

## Monitoring
# The ServiceMonitor and the PrometheusRule need the Prometheus operator. docs/reference/operations.md has the metrics and alerts.

serviceMonitor:
  # Create a ServiceMonitor.
  enabled: false
  # Its labels, for your Prometheus' selector.
  labels: {}
  # How often the replicas are scraped.
  interval: 30s
prometheusRule:
  # Create a PrometheusRule with Tollgate's alerts.
  enabled: false
  # Its labels, for your Prometheus' selector.
  labels: {}

# How much the controller logs. A higher number logs more.
logVerbosity: 0

## Pods

# More flags for the controller, such as --key-max-age=720h. See docs/reference/flags.md.
extraArgs: []

# The container's resources. It has no limits, because the caches grow with the cluster, and throttling would delay every new pod.
resources:
  requests: {cpu: 100m, memory: 128Mi}

# More labels for the pods.
podLabels: {}
# Annotations for the pods.
podAnnotations: {}

# The pods run as user and group 65532. Where the platform assigns the IDs, as OpenShift does, set runAsUser and runAsGroup to `null`.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

# The pods' node selector.
nodeSelector:
  kubernetes.io/os: linux

# The pods tolerate every taint, so that Tollgate starts when every node is tainted or gated. They still leave a failed node after
# 60 s, because the first match decides a NoExecute time. In each further pod, a running replica replaces the last entry by the
# taints of nodes and gates, but not by those of a node that is failing or about to go.
tolerations:
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
- {operator: Exists, effect: NoExecute}
- {operator: Exists, effect: NoSchedule}

# The replicas prefer different nodes and zones, and prefer ordinary nodes to spot, GPU and control-plane ones.
affinity:
  # Ordinary nodes first, then spot nodes, then those with accelerators.
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 70
      preference:
        matchExpressions:
        - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
        - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
        - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
        - {key: cloud.google.com/gke-preemptible, operator: NotIn, values: ["true"]}
        - {key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}
        - &nvidia {key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}
        - &karpenter {key: karpenter.k8s.aws/instance-gpu-count, operator: DoesNotExist}
        - &eks {key: k8s.amazonaws.com/accelerator, operator: DoesNotExist}
        - &gke {key: cloud.google.com/gke-accelerator, operator: DoesNotExist}
        - &aks {key: kubernetes.azure.com/accelerator, operator: DoesNotExist}
    - weight: 10
      preference:
        matchExpressions: [*nvidia, *karpenter, *eks, *gke, *aks]
    # Control planes have this label, and so have the nodes that Karpenter is removing.
    - weight: 20
      preference:
        matchExpressions:
        - {key: node.kubernetes.io/exclude-from-external-load-balancers, operator: DoesNotExist}
  # This spreads the replicas. It also counts one that is terminating, and so keeps the replacement off
  # a node that is being drained. A topology spread constraint would draw it back there.
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: kubernetes.io/hostname
        labelSelector: &replicas
          matchLabels: {app.kubernetes.io/name: tollgate, app.kubernetes.io/component: controller}
        # In a rollout, old replicas must not push new ones off the ordinary nodes.
        matchLabelKeys: [pod-template-hash]
    - weight: 10
      podAffinityTerm:
        topologyKey: topology.kubernetes.io/zone
        labelSelector: *replicas
        matchLabelKeys: [pod-template-hash]

# The pods' topology spread constraints.
topologySpreadConstraints: []
