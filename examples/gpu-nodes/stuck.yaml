# A new node on which the model is cached, but whose driver has not loaded, so it offers no GPU.
apiVersion: v1
kind: Node
metadata:
  name: gpu-2
  labels: {kubernetes.io/hostname: gpu-2, pool: gpu}
spec:
  taints:
  - {key: nvidia.com/gpu, effect: NoSchedule}
  - {key: startup-taint.cluster-autoscaler.kubernetes.io/gpu, effect: NoSchedule}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: model-cache-x7k2p
  namespace: gpu-system
  labels: {app: model-cache}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: model-cache, uid: model-cache, controller: true}]
spec:
  nodeName: gpu-2
  tolerations:
  - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  - {key: startup-taint.cluster-autoscaler.kubernetes.io/gpu, operator: Exists, effect: NoSchedule}
  containers:
  - {name: cache, image: example.com/model-cache}
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
