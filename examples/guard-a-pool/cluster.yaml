# As read from a cluster: a guard that was set to Deny while a pod still tolerates its taint.
apiVersion: tollgate.dev/v1alpha1
kind: TaintGuard
metadata: {name: gpus}
spec:
  taints: [{key: gpu}]
  action: Deny
status:
  violatingPods: 1
  conditions: [{type: Ready, status: "True", reason: InForce}]
---
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
spec:
  taints: [{key: gpu, effect: NoSchedule}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: main, image: example.com/web:1}]
      tolerations: [{key: gpu, operator: Exists}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-5c8d-x7k2p
  namespace: shop
  labels: {app: web, pod-template-hash: 5c8d}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5c8d, controller: true}]
spec:
  nodeName: gpu-1
  containers: [{name: main, image: example.com/web:1}]
  tolerations: [{key: gpu, operator: Exists}]
status:
  phase: Running
  conditions: [{type: Ready, status: "True"}]
