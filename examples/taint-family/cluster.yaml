# Each model of GPU has a taint of its own, and the log agent tolerates only the first.
apiVersion: v1
kind: Node
metadata:
  name: a100-1
  labels: {kubernetes.io/hostname: a100-1, pool: a100}
spec:
  taints:
  - {key: gpu.example.com/a100, effect: NoSchedule}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: h100-1
  labels: {kubernetes.io/hostname: h100-1, pool: h100}
spec:
  taints:
  - {key: gpu.example.com/h100, effect: NoSchedule}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-agent, namespace: monitoring}
spec:
  selector: {matchLabels: {app: log-agent}}
  template:
    metadata: {labels: {app: log-agent}}
    spec:
      tolerations:
      - {key: gpu.example.com/a100, operator: Exists, effect: NoSchedule}
      containers:
      - {name: main, image: registry.example.com/log-agent}
