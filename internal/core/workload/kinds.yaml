# The custom kinds that Tollgate knows, in the format of --kinds. docs/reference/kinds.md describes it.
apiVersion: tollgate.dev/v1alpha1
kind: WorkloadKinds
kinds:

# Argo Rollouts
- group: argoproj.io
  kind: Rollout
  aliases: [rollouts, ro]
  updateStrategy: {type: RollingUpdate}
  otherLabels: [rollouts-pod-template-hash]
  notChecked: [the extra pods and labels of a canary or a blue-green update]
  workloads:
  - template: .template
    templateFrom: {apiVersion: .workloadRef.apiVersion, kind: .workloadRef.kind, name: .workloadRef.name}
    replicas: {count: .replicas}
- group: argoproj.io
  kind: Experiment
  aliases: [experiments, exp]
  otherLabels: [rollouts-pod-template-hash]
  workloads:
  - {path: ".templates[*]", name: .name, template: .template, replicas: {count: .replicas}}

# Argo Workflows. A template's placement replaces the workflow's.
- &workflow
  group: argoproj.io
  kind: Workflow
  aliases: [workflows, wf]
  onDemand: true
  otherLabels: [workflows.argoproj.io/*]
  notChecked: ["the controller's workflowDefaults, sidecars, and how many steps run at once"]
  workloads:
  - path: .templates[*]
    name: .name
    if: .container || .script || .containerSet || .resource || .data
    uncheckedIf: .podSpecPatch || $spec.templateDefaults.podSpecPatch || $spec.podSpecPatch
    fields:
      labels: .metadata.labels || $spec.templateDefaults.metadata.labels || $spec.podMetadata.labels
      annotations: .metadata.annotations || $spec.templateDefaults.metadata.annotations || $spec.podMetadata.annotations
      tolerations: .tolerations || $spec.templateDefaults.tolerations || $spec.tolerations
      nodeSelector: .nodeSelector || $spec.templateDefaults.nodeSelector || $spec.nodeSelector
      affinity: .affinity || $spec.templateDefaults.affinity || $spec.affinity
      priorityClassName: .priorityClassName || $spec.templateDefaults.priorityClassName || $spec.podPriorityClassName
      schedulerName: .schedulerName || $spec.templateDefaults.schedulerName || $spec.schedulerName
      hostNetwork: $spec.hostNetwork
      containers: .container || .script || .containerSet.containers
- {<<: *workflow, kind: WorkflowTemplate, aliases: [workflowtemplates, wftmpl]}
- {<<: *workflow, kind: CronWorkflow, aliases: [cronworkflows, cwf, cronwf], specPath: .spec.workflowSpec}
- <<: *workflow
  kind: ClusterWorkflowTemplate
  aliases: [clusterworkflowtemplates, clusterwftmpl, cwft]
  notChecked:
  - the controller's workflowDefaults, sidecars, and how many steps run at once
  - &anyNamespace the namespaces in which it is used; it is judged in that of -n

# Knative Serving
- &knative
  group: serving.knative.dev
  kind: Service
  aliases: [services, kservice, ksvc]
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}}
  otherLabels: [serving.knative.dev/*, app, pod-template-hash]
  notChecked: ["the queue-proxy sidecar, and whether config-features lets the template's placement through"]
  workloads:
  - &revision
    template: .template
    replicas: {count: ".template.metadata.annotations[autoscaling.knative.dev/min-scale]", autoscaled: true}
    labels: {serving.knative.dev/service: $metadata.name}
- <<: *knative
  kind: Configuration
  aliases: [configurations, config, cfg]
  workloads:
  - {<<: *revision, labels: {serving.knative.dev/configuration: $metadata.name}}

# KEDA
- group: keda.sh
  kind: ScaledJob
  aliases: [scaledjobs, sj]
  onDemand: true
  otherLabels: [app.kubernetes.io/*, batch.kubernetes.io/*, job-name, controller-uid]
  workloads:
  - path: .jobTargetRef
    template: .template
    replicas: {count: .parallelism}
    labels: {scaledjob.keda.sh/name: $metadata.name}
- group: keda.sh
  kind: ScaledObject
  scaleTarget: {apiVersion: .scaleTargetRef.apiVersion, kind: .scaleTargetRef.kind || Deployment, name: .scaleTargetRef.name}

# KubeRay. Only a RayCluster's own name is known beforehand.
- group: ray.io
  kind: RayCluster
  aliases: [rayclusters]
  otherLabels: &rayLabels [ray.io/*, app.kubernetes.io/name, app.kubernetes.io/created-by]
  workloads:
  - &rayHead
    path: .headGroupSpec
    name: head
    template: .template
    labels: {ray.io/cluster: $metadata.name, ray.io/node-type: head, ray.io/group: headgroup}
  - &rayWorkers
    path: .workerGroupSpecs[*]
    name: .groupName
    template: .template
    replicas: {count: .replicas || 0, min: .minReplicas, max: .maxReplicas, suspended: .suspend, size: .numOfHosts, autoscaled: true}
    labels: {ray.io/cluster: $metadata.name, ray.io/node-type: worker, ray.io/group: $name}
- group: ray.io
  kind: RayService
  aliases: [rayservices]
  otherLabels: *rayLabels
  workloads:
  - &anyRayHead {<<: *rayHead, path: .rayClusterConfig.headGroupSpec, labels: {ray.io/node-type: head, ray.io/group: headgroup}}
  - &anyRayWorkers {<<: *rayWorkers, path: ".rayClusterConfig.workerGroupSpecs[*]", labels: {ray.io/node-type: worker, ray.io/group: $name}}
- &rayJob
  group: ray.io
  kind: RayJob
  aliases: [rayjobs]
  otherLabels: *rayLabels
  workloads:
  - {<<: *anyRayHead, path: .rayClusterSpec.headGroupSpec}
  - {<<: *anyRayWorkers, path: ".rayClusterSpec.workerGroupSpecs[*]"}
  - {path: .submitterPodTemplate, name: submitter, template: .}
- {<<: *rayJob, kind: RayCronJob, aliases: [raycronjobs], specPath: .spec.jobTemplate, onDemand: true}

# The Spark operator
- &spark
  group: sparkoperator.k8s.io
  kind: SparkApplication
  aliases: [sparkapplications, sparkapp]
  otherLabels: [sparkoperator.k8s.io/*, spark-*]
  notChecked: ["sparkConf, sidecars, dynamic allocation, and memory that Spark adds by a factor"]
  workloads:
  - &sparkDriver
    path: .driver
    name: driver
    template: .template
    fields: &sparkFields
      labels: .labels
      annotations: .annotations
      tolerations: .tolerations
      nodeSelector: .nodeSelector || $spec.nodeSelector
      affinity: .affinity
      priorityClassName: .priorityClassName
      schedulerName: .schedulerName || $spec.batchScheduler
      hostNetwork: .hostNetwork
      requests:
      - {name: cpu, quantity: .coreRequest || .cores}
      - {name: memory, jvmSizes: [.memory, .memoryOverhead || 384m]}
      - {name: .gpu.name, quantity: .gpu.quantity}
    labels: {sparkoperator.k8s.io/app-name: $metadata.name, spark-role: driver}
  - &sparkExecutor
    path: .executor
    name: executor
    template: .template
    fields: *sparkFields
    replicas: {count: .instances, autoscaled: true}
    labels: {sparkoperator.k8s.io/app-name: $metadata.name, spark-role: executor}
- <<: *spark
  kind: ScheduledSparkApplication
  aliases: [scheduledsparkapplications, scheduledsparkapp]
  specPath: .spec.template
  onDemand: true
  workloads:
  - {<<: *sparkDriver, labels: {sparkoperator.k8s.io/scheduled-app-name: $metadata.name, spark-role: driver}}
  - {<<: *sparkExecutor, labels: {sparkoperator.k8s.io/scheduled-app-name: $metadata.name, spark-role: executor}}
- <<: *spark
  kind: SparkConnect
  aliases: [sparkconnects, sparkconn]
  notChecked: ["sparkConf, dynamic allocation, and the cores and memory outside a template"]
  workloads:
  - {path: .server, name: server, template: .template, templateOptional: true}
  - {path: .executor, name: executor, template: .template, templateOptional: true, replicas: {count: .instances, autoscaled: true}}

# Kubeflow
- &trainingJob
  group: kubeflow.org
  kind: PyTorchJob
  aliases: [pytorchjobs]
  otherLabels: [training.kubeflow.org/*]
  workloads:
  - &replicaSpecs
    path: .pytorchReplicaSpecs[*]
    template: .template
    replicas: {count: .replicas}
    labels: {training.kubeflow.org/job-name: $metadata.name, training.kubeflow.org/replica-type: $name}
- {<<: *trainingJob, kind: TFJob, aliases: [tfjobs], workloads: [{<<: *replicaSpecs, path: ".tfReplicaSpecs[*]"}]}
- {<<: *trainingJob, kind: XGBoostJob, aliases: [xgboostjobs], workloads: [{<<: *replicaSpecs, path: ".xgbReplicaSpecs[*]"}]}
- {<<: *trainingJob, kind: PaddleJob, aliases: [paddlejobs], workloads: [{<<: *replicaSpecs, path: ".paddleReplicaSpecs[*]"}]}
- {<<: *trainingJob, kind: JAXJob, aliases: [jaxjobs], workloads: [{<<: *replicaSpecs, path: ".jaxReplicaSpecs[*]"}]}
- <<: *trainingJob
  kind: MPIJob
  aliases: [mpijobs]
  workloads:
  - <<: *replicaSpecs
    path: .mpiReplicaSpecs[*]
    labels: {training.kubeflow.org/job-name: $metadata.name, training.kubeflow.org/job-role: $name}
- &trainingRuntime
  group: trainer.kubeflow.org
  kind: TrainingRuntime
  aliases: [trainingruntimes]
  specPath: .spec.template.spec
  onDemand: true
  notChecked: [&trainJob what each TrainJob changes in it]
  workloads:
  - &replicatedJobs
    path: .replicatedJobs[*]
    name: .name
    template: .template.spec.template
    replicas: {count: .replicas, size: .template.spec.parallelism}
    labels: {jobset.sigs.k8s.io/replicatedjob-name: $name}
- {<<: *trainingRuntime, kind: ClusterTrainingRuntime, aliases: [clustertrainingruntimes], notChecked: [*trainJob, *anyNamespace]}
- {group: trainer.kubeflow.org, kind: TrainJob, holds: Patches}

# JobSet and LeaderWorkerSet
- group: jobset.x-k8s.io
  kind: JobSet
  aliases: [jobsets]
  otherLabels: [jobset.sigs.k8s.io/*, batch.kubernetes.io/*, job-name, controller-uid]
  workloads:
  - <<: *replicatedJobs
    labels: {jobset.sigs.k8s.io/jobset-name: $metadata.name, jobset.sigs.k8s.io/replicatedjob-name: $name}
- group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  aliases: [leaderworkersets, lws]
  podReplacement: {afterTermination: true}
  otherLabels: [leaderworkerset.sigs.k8s.io/*, statefulset.kubernetes.io/pod-name, apps.kubernetes.io/pod-index, controller-revision-hash]
  notChecked: ["exclusive placement, and the restart of a whole group when it loses a pod"]
  workloads:
  - path: .leaderWorkerTemplate
    name: leader
    template: .leaderTemplate || .workerTemplate
    replicas: {count: $spec.replicas}
    labels: {leaderworkerset.sigs.k8s.io/name: $metadata.name, leaderworkerset.sigs.k8s.io/worker-index: "0"}
  - path: .leaderWorkerTemplate
    name: worker
    template: .workerTemplate
    replicas: {count: $spec.replicas, size: .size, leaders: 1}
    labels: {leaderworkerset.sigs.k8s.io/name: $metadata.name}

# CloudNativePG
- group: postgresql.cnpg.io
  kind: Cluster
  aliases: [clusters]
  podReplacement: {afterTermination: true}
  otherLabels: [cnpg.io/*, app.kubernetes.io/*, role]
  notChecked: [the anti-affinity and the volumes that the operator adds]
  workloads:
  - fields:
      labels: .inheritedMetadata.labels
      annotations: .inheritedMetadata.annotations
      tolerations: .affinity.tolerations
      nodeSelector: .affinity.nodeSelector
      nodeAffinity: .affinity.nodeAffinity
      podAffinity: .affinity.additionalPodAffinity
      podAntiAffinity: .affinity.additionalPodAntiAffinity
      topologySpreadConstraints: .topologySpreadConstraints
      priorityClassName: .priorityClassName
      schedulerName: .schedulerName
      resources: .resources
    replicas: {count: .instances}
    labels: {cnpg.io/cluster: $metadata.name, cnpg.io/podRole: instance}
- group: postgresql.cnpg.io
  kind: Pooler
  aliases: [poolers]
  updateStrategy: {type: RollingUpdate}
  otherLabels: [app.kubernetes.io/*, pod-template-hash]
  workloads:
  - template: .template
    templateOptional: true
    replicas: {count: .instances}
    labels: {cnpg.io/poolerName: $metadata.name, cnpg.io/cluster: .cluster.name, cnpg.io/podRole: pooler}

# Strimzi. Since node pools, a Kafka's own template only serves the pools that have none.
- &strimzi
  group: kafka.strimzi.io
  kind: Kafka
  aliases: [kafkas, k]
  podReplacement: {afterTermination: true}
  otherLabels: [strimzi.io/*, app.kubernetes.io/*, statefulset.kubernetes.io/pod-name]
  notChecked: [the volumes and the rack affinity that the operator adds]
  workloads:
  - path: .kafka
    name: kafka
    fields: &strimziFields
      labels: .template.pod.metadata.labels
      annotations: .template.pod.metadata.annotations
      tolerations: .template.pod.tolerations
      affinity: .template.pod.affinity
      topologySpreadConstraints: .template.pod.topologySpreadConstraints
      priorityClassName: .template.pod.priorityClassName
      schedulerName: .template.pod.schedulerName
      resources: .resources
    replicas: {count: .replicas || 0, autoscaled: true}
    labels: {strimzi.io/cluster: $metadata.name, strimzi.io/component-type: $name}
  - &strimziPart
    path: .zookeeper
    name: zookeeper
    fields: *strimziFields
    replicas: {count: .replicas}
    labels: {strimzi.io/cluster: $metadata.name, strimzi.io/component-type: $name}
  - {<<: *strimziPart, path: .entityOperator, name: entity-operator, fields: {<<: *strimziFields, resources: ""}, replicas: {}}
  - {<<: *strimziPart, path: .cruiseControl, name: cruise-control, replicas: {}}
  - {<<: *strimziPart, path: .kafkaExporter, name: kafka-exporter, replicas: {}}
- <<: *strimzi
  kind: KafkaNodePool
  aliases: [kafkanodepools, knp]
  workloads:
  - fields: *strimziFields
    templateFrom: {kind: Kafka, name: "$metadata.labels[strimzi.io/cluster]", workload: kafka}
    replicas: {count: .replicas}
    labels:
      strimzi.io/cluster: $metadata.labels[strimzi.io/cluster]
      strimzi.io/pool-name: $metadata.name
      strimzi.io/component-type: kafka
- <<: *strimzi
  kind: KafkaConnect
  aliases: [kafkaconnects, kc]
  workloads:
  - &strimziService
    fields: *strimziFields
    replicas: {count: .replicas}
    labels: {strimzi.io/cluster: $metadata.name, strimzi.io/component-type: kafka-connect}
- <<: *strimzi
  kind: KafkaMirrorMaker2
  aliases: [kafkamirrormaker2s, kmm2]
  workloads:
  - {<<: *strimziService, labels: {strimzi.io/cluster: $metadata.name, strimzi.io/component-type: kafka-mirror-maker-2}}
- <<: *strimzi
  kind: KafkaBridge
  aliases: [kafkabridges, kb]
  podReplacement: {}
  workloads:
  - {<<: *strimziService, labels: {strimzi.io/cluster: $metadata.name, strimzi.io/component-type: kafka-bridge}}

# The Prometheus operator
- &prometheus
  group: monitoring.coreos.com
  kind: Prometheus
  aliases: [prometheuses, prom]
  podReplacement: {afterTermination: true}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  otherLabels:
  - operator.prometheus.io/*
  - app.kubernetes.io/*
  - prometheus
  - alertmanager
  - thanos-ruler
  - statefulset.kubernetes.io/pod-name
  - apps.kubernetes.io/pod-index
  - controller-revision-hash
  notChecked: [its sidecars and volumes]
  workloads:
  - &prometheusPods
    fields: &prometheusFields
      labels: .podMetadata.labels
      annotations: .podMetadata.annotations
      tolerations: .tolerations
      nodeSelector: .nodeSelector
      affinity: .affinity
      topologySpreadConstraints: .topologySpreadConstraints
      priorityClassName: .priorityClassName
      schedulerName: .schedulerName
      hostNetwork: .hostNetwork
      resources: .resources
    replicas: {count: .replicas, size: .shards}
    labels: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: $metadata.name}
- <<: *prometheus
  kind: PrometheusAgent
  aliases: [prometheusagents, promagent]
  notChecked: ["its sidecars and volumes, and the mode DaemonSet"]
  workloads:
  - {<<: *prometheusPods, labels: {app.kubernetes.io/name: prometheus-agent, app.kubernetes.io/instance: $metadata.name}}
- <<: *prometheus
  kind: Alertmanager
  aliases: [alertmanagers, am]
  workloads:
  - fields: *prometheusFields
    replicas: {count: .replicas}
    labels: {app.kubernetes.io/name: alertmanager, app.kubernetes.io/instance: $metadata.name}
- <<: *prometheus
  kind: ThanosRuler
  aliases: [thanosrulers, ruler]
  workloads:
  - fields: {<<: *prometheusFields, hostNetwork: ""}
    replicas: {count: .replicas}
    labels: {app.kubernetes.io/name: thanos-ruler, app.kubernetes.io/instance: $metadata.name}

# OpenKruise
- &kruise
  group: apps.kruise.io
  kind: CloneSet
  aliases: [clonesets, clone]
  otherLabels:
  - apps.kruise.io/*
  - lifecycle.apps.kruise.io/*
  - controller-revision-hash
  - pod-template-hash
  - statefulset.kubernetes.io/pod-name
  - apps.kubernetes.io/pod-index
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 20%}}
  notChecked: ["its updateStrategy, which may change pods in place"]
  workloads:
  - {template: .template, replicas: {count: .replicas}}
- <<: *kruise
  kind: StatefulSet
  aliases: [statefulsets, asts]
  podReplacement: {keepsName: true, afterTermination: true}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  workloads:
  - {template: .template, replicas: {count: .replicas}, volumeClaimTemplates: .volumeClaimTemplates}
- &kruisePerNode
  <<: *kruise
  kind: DaemonSet
  aliases: [daemonsets, daemon, ads]
  perNode: true
  podReplacement: {afterTermination: true}
  updateStrategy: {}
  notChecked: [the tolerations that the operator adds]
  workloads:
  - {template: .template}
- {<<: *kruisePerNode, kind: BroadcastJob, aliases: [broadcastjobs, bcj], otherLabels: [broadcastjob-*], notChecked: []}
- group: apps.kruise.io
  kind: AdvancedCronJob
  aliases: [advancedcronjobs, acj]
  onDemand: true
  workloads:
  - {path: .template.jobTemplate.spec, name: job, template: .template, replicas: {count: .parallelism}}
  - {path: .template.broadcastJobTemplate.spec, name: broadcast, template: .template}
# Each subset patches the template with its own nodes and tolerations.
- {group: apps.kruise.io, kind: UnitedDeployment, holds: Patches}
- {group: apps.kruise.io, kind: WorkloadSpread, holds: Patches}

# What installs a chart, or manifests from elsewhere
- {group: helm.toolkit.fluxcd.io, kind: HelmRelease, holds: Manifests}
- {group: argoproj.io, kind: Application, holds: Manifests}
- {group: argoproj.io, kind: ApplicationSet, holds: Manifests}
- {group: helm.cattle.io, kind: HelmChart, holds: Manifests}
- {group: helm.cattle.io, kind: HelmChartConfig, holds: Manifests}
- {group: helm.crossplane.io, kind: Release, holds: Manifests}

# Schemas, patterns, and fields that are only named like a pod's
- {group: apiextensions.k8s.io, kind: "*", holds: NoPods}
- {group: admissionregistration.k8s.io, kind: "*", holds: NoPods}
- {group: apiextensions.crossplane.io, kind: CompositeResourceDefinition, holds: NoPods}
- {group: kyverno.io, kind: "*", holds: NoPods}
- {group: policies.kyverno.io, kind: "*", holds: NoPods}
- {group: templates.gatekeeper.sh, kind: "*", holds: NoPods}
- {group: constraints.gatekeeper.sh, kind: "*", holds: NoPods}
- {group: mutations.gatekeeper.sh, kind: "*", holds: NoPods}
- {group: cluster.open-cluster-management.io, kind: Placement, holds: NoPods}
- {group: autoscaling.k8s.io, kind: "*", holds: NoPods}
- {group: image.toolkit.fluxcd.io, kind: "*", holds: NoPods}
- {group: postgresql.cnpg.io, kind: ImageCatalog, holds: NoPods}
- {group: postgresql.cnpg.io, kind: ClusterImageCatalog, holds: NoPods}
- {group: kafka.strimzi.io, kind: KafkaTopic, holds: NoPods}
- {group: serving.knative.dev, kind: Revision, holds: NoPods}
