# All that a snapshot holds of each kind. A field that is not named here is left out.
#
#   name          keeps the field whole
#   name: {a, b}  keeps those of its fields, in each element if it is a list
#   name: {}      keeps only that it is there
#   name: words   keeps only which placement fields a patch mentions
#   "prefix*"     stands for every other name that starts so

shared:
- &identity
  name:
  namespace:
  uid:
  generation:
  creationTimestamp:
  deletionTimestamp:
  annotations: {"tollgate.dev/*", "snapshot.tollgate.dev/*"}
- &metadata
  <<: *identity
  labels:
  ownerReferences: {apiVersion, kind, name, uid, controller}
- &podAnnotations
  tollgate.dev/*:
  snapshot.tollgate.dev/*:
  kubernetes.io/config.mirror:
  kubectl.kubernetes.io/restartedAt:
  com.openfaas.profile:
  cluster-autoscaler.kubernetes.io/safe-to-evict:
  cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes:
  cluster-autoscaler.kubernetes.io/pod-scale-up-delay:
  karpenter.sh/do-not-disrupt:
  descheduler.alpha.kubernetes.io/prefer-no-eviction:
- &container
  name:
  image:
  resources:
  ports: {name, containerPort, hostPort, hostIP, protocol}
  restartPolicy:
  # A gate that waits for a pod without a probe waits for nothing.
  readinessProbe: {}
  startupProbe: {}
  # A node must declare the features that these need.
  restartPolicyRules: {action}
  volumeMounts: {bindMountOptions}
# The scheduler counts disks by their names, and keeps two writers of one apart.
- &disks
  awsElasticBlockStore: {volumeID, readOnly}
  azureDisk: {diskName, diskURI, kind}
  cinder: {volumeID}
  gcePersistentDisk: {pdName, readOnly}
  iscsi: {iqn, readOnly}
  portworxVolume: {volumeID}
  rbd: {monitors, pool, image, readOnly}
  vsphereVolume: {volumePath}
  "*": {}
- &claim {accessModes, resources, selector, storageClassName, volumeAttributesClassName, volumeMode, volumeName}
- &pod
  nodeName:
  nodeSelector:
  affinity:
  tolerations:
  topologySpreadConstraints:
  schedulerName:
  schedulingGates:
  schedulingGroup:
  priority:
  priorityClassName:
  preemptionPolicy:
  runtimeClassName:
  os:
  overhead:
  resources:
  resourceClaims:
  hostNetwork:
  hostUsers:
  readinessGates:
  restartPolicy:
  activeDeadlineSeconds:
  terminationGracePeriodSeconds:
  containers: *container
  initContainers: *container
  volumes:
    <<: *disks
    name:
    persistentVolumeClaim:
    ephemeral: {volumeClaimTemplate: {spec: *claim}}
    emptyDir: {medium}
    csi: {driver}
- &template {metadata: {labels, annotations: *podAnnotations}, spec: *pod}
- &conditions {type, status, reason, message, lastTransitionTime}
- &replicated {replicas, selector, minReadySeconds, template: *template}
- &job
  template: *template
  selector:
  manualSelector:
  parallelism:
  completions:
  completionMode:
  suspend:
  backoffLimit:
  backoffLimitPerIndex:
  podFailurePolicy: {}
  podReplacementPolicy:
- &peers {podSelector, namespaceSelector: {}}
- &devices {requests, constraints}
- &mutatingPolicy {metadata: *identity, spec: {matchConstraints, mutations: words, variables: words}}
- &kyvernoFilter {resources, subjects: {kind}, roles, clusterRoles}
- &kyvernoMatch {<<: *kyvernoFilter, any: *kyvernoFilter, all: *kyvernoFilter}
- &kyvernoPolicy
  metadata: *identity
  spec:
    rules:
      name:
      match: *kyvernoMatch
      exclude: *kyvernoMatch
      mutate: {patchStrategicMerge: words, patchesJson6902: words, foreach: words, targets: {kind}}
- &machines
  metadata:
    <<: *identity
    annotations:
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size:
      cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size:
      capacity.cluster-autoscaler.kubernetes.io/*:
  spec: {clusterName, replicas, template: {metadata: {labels}, spec: {taints}}}
- &workspaceAttributes {pod-overrides: *template, controller.devfile.io/runtime-class}

kinds:
  Node:
    metadata:
      <<: *metadata
      annotations:
        tollgate.dev/*:
        gate.tollgate.dev/*:
        cluster-autoscaler.kubernetes.io/scale-down-disabled:
        cluster.x-k8s.io/labels-from-machine:
        cluster.x-k8s.io/cluster-name:
        cluster.x-k8s.io/owner-name:
    spec: {taints, unschedulable}
    status:
      allocatable:
      capacity:
      conditions: {<<: *conditions, lastHeartbeatTime}
      declaredFeatures:
      images:
      nodeInfo: {kubeletVersion}
  Namespace:
    metadata:
      <<: *metadata
      annotations:
        tollgate.dev/*:
        snapshot.tollgate.dev/written:
        scheduler.alpha.kubernetes.io/*:
        openshift.io/node-selector:
        controller.devfile.io/pod-tolerations:
        controller.devfile.io/node-selector:
  Pod:
    metadata: {<<: *metadata, annotations: *podAnnotations, deletionGracePeriodSeconds, finalizers}
    spec: *pod
    status:
      phase:
      conditions: *conditions
      nominatedNodeName:
      startTime:
      # During a resize, a pod holds other amounts than it asks for.
      allocatedResources:
      resources:
      containerStatuses: {name, allocatedResources, resources}
      initContainerStatuses: {name, allocatedResources, resources}

  ReplicationController: {metadata: *metadata, spec: *replicated, status: {conditions: *conditions}}
  ReplicaSet.apps: {metadata: *metadata, spec: *replicated, status: {conditions: *conditions}}
  Deployment.apps: {metadata: *metadata, spec: {<<: *replicated, strategy, paused}, status: {conditions: *conditions}}
  DaemonSet.apps: {metadata: *metadata, spec: {selector, minReadySeconds, updateStrategy, template: *template}}
  StatefulSet.apps:
    metadata: *metadata
    spec: {<<: *replicated, updateStrategy, podManagementPolicy, ordinals, volumeClaimTemplates: {metadata: {name}, spec: *claim}}
    status: {updateRevision}
  Job.batch: {metadata: *metadata, spec: *job, status: {active, succeeded, failed, conditions: {type, status}}}
  CronJob.batch: {metadata: *metadata, spec: {suspend, jobTemplate: {spec: *job}}}
  Event:
    metadata: *identity
    involvedObject: {apiVersion, kind, namespace, name}
    reason:
    message:
    lastTimestamp:
    eventTime:
    series: {lastObservedTime}

  LimitRange: {metadata: *identity, spec}
  ResourceQuota: {metadata: *identity, spec, status}
  PodDisruptionBudget.policy: {metadata: *identity, spec, status: {observedGeneration, expectedPods, conditions: *conditions}}
  RuntimeClass.node.k8s.io: {metadata: *metadata, handler, overhead, scheduling}
  PriorityClass.scheduling.k8s.io: {metadata: *identity, value, globalDefault, preemptionPolicy}
  PodGroup.scheduling.k8s.io: {metadata: *identity}
  Service: {metadata: *identity, spec: {selector}}
  NetworkPolicy.networking.k8s.io: {metadata: *identity, spec: {podSelector, ingress: {from: *peers}, egress: {to: *peers}}}

  PersistentVolumeClaim:
    metadata:
      <<: *metadata
      annotations: {pv.kubernetes.io/bind-completed, volume.kubernetes.io/selected-node, volume.beta.kubernetes.io/storage-class}
    spec: *claim
    status: {phase}
  PersistentVolume:
    metadata: {<<: *metadata, annotations: {pv.kubernetes.io/bound-by-controller, volume.beta.kubernetes.io/storage-class}}
    spec:
      <<: *disks
      accessModes:
      capacity:
      claimRef: {namespace, name, uid}
      nodeAffinity:
      storageClassName:
      volumeAttributesClassName:
      volumeMode:
      csi: {driver, volumeHandle}
    status: {phase}
  StorageClass.storage.k8s.io:
    metadata:
      <<: *identity
      annotations: {storageclass.kubernetes.io/is-default-class, storageclass.beta.kubernetes.io/is-default-class}
    provisioner:
    volumeBindingMode:
    allowedTopologies:
  CSINode.storage.k8s.io:
    metadata: {<<: *identity, annotations: {storage.alpha.kubernetes.io/migrated-plugins}}
    spec: {drivers: {name, topologyKeys, allocatable}}

  DeviceClass.resource.k8s.io: {metadata: *identity, spec: {selectors, extendedResourceName}}
  ResourceSlice.resource.k8s.io: {metadata: *identity, spec}
  DeviceTaintRule.resource.k8s.io: {metadata: *identity, spec}
  ResourceClaimTemplate.resource.k8s.io: {metadata: *identity, spec: {spec: {devices: *devices}}}
  ResourceClaim.resource.k8s.io:
    metadata: {<<: *metadata, annotations: {"resource.kubernetes.io/*"}}
    spec: {devices: *devices}
    status: {reservedFor, allocation: {nodeSelector, allocationTimestamp, devices: {results}}}

  PlacementPolicy.tollgate.dev: {metadata: *metadata, spec, status}
  NodeGate.tollgate.dev: {metadata: {<<: *metadata, finalizers}, spec, status}
  TaintGuard.tollgate.dev: {metadata: *metadata, spec, status}
  Relocation.tollgate.dev: {metadata: {<<: *metadata, finalizers}, spec, status}
  # Only two are read: the one in which the controller remembers taint keys, and cluster-autoscaler's status.
  ConfigMap: {metadata: *identity, data: {keys.json, status}}

  NodePool.karpenter.sh:
    metadata: *identity
    spec:
      limits:
      replicas:
      disruption: {budgets}
      template: {metadata: {labels}, spec: {requirements, taints, startupTaints, nodeClassRef, expireAfter, terminationGracePeriod}}
    status: {resources, conditions: *conditions}
  NodeOverlay.karpenter.sh: {metadata: *identity, spec: {requirements, capacity}}
  MachineDeployment.cluster.x-k8s.io: *machines
  MachinePool.cluster.x-k8s.io: *machines
  NodeReadinessRule.readiness.node.x-k8s.io: {metadata: *identity, spec: {taint}}
  Profile.openfaas.com: {metadata: *identity, spec: {tolerations, affinity, runtimeClassName, resources}}
  Function.openfaas.com:
    metadata: *metadata
    spec: {name, labels, annotations: *podAnnotations, constraints, tolerations, limits, requests}
  CheCluster.org.eclipse.che: {metadata: *identity, spec: {devEnvironments: {tolerations, nodeSelector}}}
  DevWorkspace.workspace.devfile.io:
    metadata: *metadata
    spec:
      started:
      template:
        attributes: *workspaceAttributes
        components: {name, attributes: *workspaceAttributes, container: {cpuRequest, cpuLimit, memoryRequest, memoryLimit}}
    status: {devworkspaceId}

  MutatingWebhookConfiguration.admissionregistration.k8s.io:
    metadata: *identity
    webhooks: {name, rules, namespaceSelector, objectSelector}
  MutatingAdmissionPolicy.admissionregistration.k8s.io: *mutatingPolicy
  MutatingAdmissionPolicyBinding.admissionregistration.k8s.io: {metadata: *identity, spec: {policyName, matchResources}}
  MutatingPolicy.policies.kyverno.io: *mutatingPolicy
  ClusterPolicy.kyverno.io: *kyvernoPolicy
  Policy.kyverno.io: *kyvernoPolicy
