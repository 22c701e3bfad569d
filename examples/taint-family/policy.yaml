apiVersion: tollgate.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: agents-on-gpus}
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  podSelector: {matchLabels: {app: log-agent}}
  daemonSets: true
  tolerations:
  - {key: "gpu.example.com/*", operator: Exists, effect: NoSchedule}
