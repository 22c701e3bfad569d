# Moves the pods off any cordoned node, each after its replacement is ready.
apiVersion: tollgate.dev/v1alpha1
kind: Relocation
metadata:
  name: on-cordon
spec:
  when:
    taints:
      - key: node.kubernetes.io/unschedulable
