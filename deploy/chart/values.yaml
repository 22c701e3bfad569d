image:
  # No image is published. Push the archive that `make dist` writes, and name it here.
  repository: registry.example.com/tollgate-controller
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:... It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# Every replica answers admission. The leader also runs the reconcilers.
replicas: 2

# What becomes of a pod or workload while no replica answers. Ignore admits it without its placement,
# and Fail refuses it. Fail never applies to nodes, namespaces, kube-system or the release's namespace.
failurePolicy: Ignore
# More namespaces that Fail does not apply to. Name those without which Tollgate's pods cannot start,
# such as those of your CNI and your node autoscaler.
failOpenNamespaces: []

# Turning a feature off also takes away the rights and webhooks that only it needs.
wildcards:
  # Expand * in toleration keys.
  enabled: true
gates:
  # Apply NodeGates. Off, the controller cannot write to nodes.
  enabled: true
guards:
  # Apply TaintGuards. Off, the controller cannot write admission policies, unless failClosed.enabled is true.
  enabled: true
# Apply the failClosed of policies. Unless you set enabled here, it follows guards.enabled, since it needs the same rights.
failClosed: {}
relocation:
  # Apply Relocations. On, the controller may evict any pod that its budget lets go.
  enabled: false

nodeWebhooks:
  # Off for GKE Autopilot, which refuses webhooks on nodes. Gates must then be off too, and a NoExecute
  # taint with a key that is not known yet evicts pods that a wildcard covers.
  enabled: true

# Taints, as key[:Effect], that wildcards match although no node has them yet.
knownKeys: []

# PlacementPolicies: each name with its spec.
policies: {}
#  functions-on-spot:
#    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openfaas-fn}}
#    tolerations: [{key: dedicated, value: functions, effect: NoSchedule}]

certManager:
  # cert-manager issues the webhook's certificate and fills in the caBundle. The controller only reads them.
  enabled: false
  # name, kind and group of an issuer that supplies ca.crt. Empty makes a CA for Tollgate alone.
  issuerRef: {}

# The firewall of a private GKE cluster lets the API server reach a webhook on 10250.
ports:
  webhook: 9443
  metrics: 8080
  health: 8081
# For a pod network that the API server cannot reach, as on EKS with an overlay CNI. All three ports must be
# free on the nodes, each replica needs a node of its own, and the namespace must allow privileged pods.
hostNetwork: false

networkPolicy:
  # Only these peers reach the replicas. Both lists are written as a NetworkPolicy's from.
  enabled: false
  # The API servers, or the agents of their tunnel.
  webhookFrom: []
  metricsFrom: []

clientCertificate:
  # CA certificates, as PEM. If set, the webhook answers only callers with a certificate from one of them.
  ca: ""
  # The common names that may call. Empty means any.
  names: []

# Both need the Prometheus operator. labels are for your Prometheus' selectors.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}

logVerbosity: 0
# More flags for the controller, such as --key-max-age=720h.
extraArgs: []

# No limits: the caches grow with the cluster, and throttling would delay every new pod.
resources:
  requests: {cpu: 100m, memory: 128Mi}

podDisruptionBudget:
  # One replica may be evicted at a time, and one that is not ready at any time.
  enabled: true

# Empty, so that installing Tollgate preempts nothing. With failurePolicy Fail, use system-cluster-critical.
priorityClassName: ""
resourceQuota:
  # A quota for that class, without which GKE admits no critical pod outside kube-system.
  enabled: false
podLabels: {}
podAnnotations: {}

# Where the platform assigns the IDs, as OpenShift does, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

nodeSelector:
  kubernetes.io/os: linux

# Tollgate must start when every node is tainted or gated. In each further pod, a running replica replaces
# the last entry by the taints of nodes and gates, but not those of a node that is failing or about to go.
# The first match decides a NoExecute time, so a replica still leaves a node that has failed.
tolerations:
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 60}
- {operator: Exists, effect: NoExecute}
- {operator: Exists, effect: NoSchedule}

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

topologySpreadConstraints: []
