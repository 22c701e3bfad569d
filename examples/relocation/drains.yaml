# Start the new pod first whenever kubectl, an upgrade or Karpenter drains a node.
apiVersion: tollgate.dev/v1alpha1
kind: Relocation
metadata: {name: drains}
spec:
  when:
    taints:
    - {key: node.kubernetes.io/unschedulable}
    - {key: karpenter.sh/disrupted}
