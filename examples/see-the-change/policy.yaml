apiVersion: tollgate.dev/v1alpha1
kind: PlacementPolicy
metadata: {name: leave-dead-nodes}
spec:
  tolerations:
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
