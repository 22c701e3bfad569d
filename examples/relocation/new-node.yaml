# The room that the pods of examples/retire-a-pool lack.
apiVersion: v1
kind: Node
metadata:
  name: new-2
  labels: {kubernetes.io/hostname: new-2, pool: new}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
