# What KWOK does in the kubelet's place. The sandbox.tollgate.dev keys are described in sandbox.go.
# Nodes and pods get no addresses, so nothing in the control plane tries to reach them.

# A node becomes Ready, and keeps the resources and the other conditions that it was given.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    - key: 'any(.status.conditions[]?; .type == "Ready" and .status == "True") and .status.allocatable != null'
      operator: In
      values: ["false"]
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        {{ $known := dict }}
        {{ range .status.conditions }}
        {{ if ne .status "Unknown" }}{{ $_ := set $known .type true }}{{ end }}
        {{ end }}
        conditions:
        - type: Ready
          status: "True"
          reason: KubeletReady
          message: The sandbox stands in for the kubelet.
          lastHeartbeatTime: {{ Now | Quote }}
          lastTransitionTime: {{ Now | Quote }}
        {{ range list "MemoryPressure" "DiskPressure" "PIDPressure" }}
        {{ if not (hasKey $known .) }}
        - type: {{ . }}
          status: "False"
          reason: NoPressure
          message: The sandbox stands in for the kubelet.
          lastHeartbeatTime: {{ Now | Quote }}
          lastTransitionTime: {{ Now | Quote }}
        {{ end }}
        {{ end }}
        {{ $resources := or .status.allocatable .status.capacity (dict "cpu" "32" "memory" "128Gi" "ephemeral-storage" "100Gi" "pods" "110") }}
        allocatable: {{ toJson $resources }}
        capacity: {{ toJson (or .status.capacity $resources) }}
---
# A pod runs, and is Ready unless it is held.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-run}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - key: >-
        (.metadata.annotations["sandbox.tollgate.dev/hold"] == "true") as $held
        | any(.status.conditions[]?; .type == "Ready" and .status == "True") as $ready
        | .status.phase == "Pending" or (.status.phase == "Running" and $ready == $held)
      operator: In
      values: ["true"]
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        {{ $ready := ne (get (or .metadata.annotations dict) "sandbox.tollgate.dev/hold") "true" }}
        {{ $start := or .status.startTime Now | Quote }}
        phase: Running
        startTime: {{ $start }}
        conditions:
        - {type: Initialized, status: "True", lastTransitionTime: {{ $start }}}
        {{ range list "ContainersReady" "Ready" }}
        - {type: {{ . }}, status: {{ ternary "True" "False" $ready | Quote }}, lastTransitionTime: {{ Now | Quote }}}
        {{ end }}
        containerStatuses:
        {{ range .spec.containers }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          ready: {{ $ready }}
          started: true
          state: {running: {startedAt: {{ $start }}}}
        {{ end }}
---
# A pod succeeds when it is asked to.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-complete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchAnnotations: {sandbox.tollgate.dev/complete: "true"}
    matchExpressions:
    - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - {key: .status.phase, operator: In, values: [Running]}
  steps:
  - patch:
      subresource: status
      root: status
      type: strategic
      template: |
        {{ $start := or .status.startTime Now | Quote }}
        phase: Succeeded
        conditions:
        {{ range list "ContainersReady" "Ready" }}
        - {type: {{ . }}, status: "False", reason: PodCompleted, lastTransitionTime: {{ Now | Quote }}}
        {{ end }}
        containerStatuses:
        {{ range .spec.containers }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          ready: false
          started: false
          state:
            terminated: {exitCode: 0, reason: Completed, startedAt: {{ $start }}, finishedAt: {{ Now | Quote }}}
        {{ end }}
---
# A deleted pod goes without waiting out its grace period. Finalizers are left to their owners.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-delete}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    # KWOK's own deletion sets this to 0. It deletes by name, so a second one could hit a StatefulSet's next pod.
    - {key: .metadata.deletionGracePeriodSeconds > 0, operator: In, values: ["true"]}
  steps:
  - delete: true
