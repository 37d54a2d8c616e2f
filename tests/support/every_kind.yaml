# A valid object of every built-in kind that can be applied. Some kinds have several, which differ in their rules.
# The tests add a namespace, and a name where there is none. Nothing here acts on the other objects of a cluster.
- {apiVersion: v1, kind: ConfigMap, data: {a: b}, binaryData: {c: ZA==}}
- {apiVersion: v1, kind: ConfigMap, data: {a: b}, binaryData: {c: ZA==}, immutable: true}
- {apiVersion: v1, kind: Secret, stringData: {a: b}}
- {apiVersion: v1, kind: Secret, type: example.test/own, stringData: {a: b}, data: {c: ZA==}, immutable: true}
- {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 10.1.0.1}], ports: [{port: 80}]}]}
- {apiVersion: v1, kind: Event, involvedObject: {kind: Pod, name: a, namespace: NAMESPACE}, reason: a}
- {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Ei}}]}}
- {apiVersion: v1, kind: Namespace}
- {apiVersion: v1, kind: Node, spec: {unschedulable: true}}
- {apiVersion: v1, kind: Node, spec: {podCIDR: 10.1.0.0/24, providerID: a}}
- apiVersion: v1
  kind: PersistentVolume
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    persistentVolumeReclaimPolicy: Retain
    csi: {driver: example.test, volumeHandle: a, volumeAttributes: {a: b}}
- apiVersion: v1
  kind: PersistentVolume
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    nfs: {server: a, path: /a}
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}
- apiVersion: v1
  kind: PersistentVolumeClaim
  spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: NAMESPACE}
- apiVersion: v1
  kind: PersistentVolumeClaim
  spec: {<<: *claim, volumeName: a, volumeMode: Block, dataSource: {kind: PersistentVolumeClaim, name: a}}
- apiVersion: v1
  kind: Pod
  spec: &large
    restartPolicy: Never
    dnsPolicy: Default
    serviceAccountName: a
    activeDeadlineSeconds: 60
    nodeSelector: {a: b}
    imagePullSecrets: [{name: a}]
    tolerations: [{key: a, operator: Exists, effect: NoExecute, tolerationSeconds: 5}]
    affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule}]
    initContainers: [{name: init, image: example.test/init}]
    containers:
      - name: app
        image: example.test/app:1
        imagePullPolicy: Never
        ports: [{name: http, containerPort: 80, protocol: UDP}]
        resources: {limits: {cpu: 500m}}
        readinessProbe: {httpGet: {port: 80, scheme: HTTPS}}
        livenessProbe: {tcpSocket: {port: 80}}
        envFrom: [{configMapRef: {name: a}}, {secretRef: {name: a}}]
        env:
          - {name: A, value: a}
          - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: C, valueFrom: {secretKeyRef: {name: a, key: a}}}
          - {name: D, valueFrom: {configMapKeyRef: {name: a, key: a}}}
        volumeMounts: [{name: a, mountPath: /a}]
    volumes:
      - {name: a, configMap: {name: a, items: [{key: a, path: a}]}}
      - {name: b, secret: {secretName: a}}
      - {name: c, hostPath: {path: /a}}
      - {name: d, persistentVolumeClaim: {claimName: a}}
      - {name: e, projected: {sources: [{serviceAccountToken: {path: a}}]}}
      - {name: f}
- apiVersion: v1
  kind: PodTemplate
  template: &template
    metadata: {labels: {app: web, tier: front}}
    spec: &small {containers: [{name: app, image: "example.test/app:1"}]}
- {apiVersion: v1, kind: Pod, spec: {<<: *small, schedulingGates: [{name: a}]}}
- {apiVersion: v1, kind: ReplicationController, spec: {selector: {app: web}, template: *template}}
- {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: 1k}, scopes: [Terminating]}}
- {apiVersion: v1, kind: Service, spec: &service {selector: {app: web}, ports: [{name: a, port: 80, protocol: TCP}]}}
- {apiVersion: v1, kind: Service, spec: {<<: *service, clusterIP: None}}
- {apiVersion: v1, kind: Service, spec: {<<: *service, clusterIP: 10.96.0.77, ipFamilies: [IPv4]}}
- {apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: example.test}}
- apiVersion: v1
  kind: Service
  spec:
    <<: *service
    type: LoadBalancer
    loadBalancerClass: example.test/a
    externalTrafficPolicy: Local
    healthCheckNodePort: 30077
- {apiVersion: v1, kind: ServiceAccount, imagePullSecrets: [{name: a}]}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  webhooks: &hooks
    - name: hook.example.test
      admissionReviewVersions: [v1]
      sideEffects: None
      clientConfig: {service: {name: a, namespace: NAMESPACE}}
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: *hooks}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  spec:
    matchConstraints: {resourceRules: [{apiGroups: [a.test], apiVersions: [v1], operations: [CREATE], resources: [a]}]}
    validations: [{expression: "true"}]
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  spec: {policyName: a, validationActions: [Audit]}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: things.NAMESPACE.test}
  spec:
    group: NAMESPACE.test
    scope: Namespaced
    names: {kind: Thing, plural: things}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v1.api.NAMESPACE.test}
  spec: {group: api.NAMESPACE.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1}
- {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {a: b}}
- {apiVersion: apps/v1, kind: DaemonSet, spec: &workload {selector: {matchLabels: {app: web}}, template: *template}}
- {apiVersion: apps/v1, kind: Deployment, spec: {<<: *workload, strategy: {type: Recreate}}}
- apiVersion: apps/v1
  kind: ReplicaSet
  spec: {selector: {matchExpressions: [{key: app, operator: Exists}]}, template: *template}
- apiVersion: apps/v1
  kind: StatefulSet
  spec:
    <<: *workload
    serviceName: a
    podManagementPolicy: Parallel
    volumeClaimTemplates: [{metadata: {name: a}, spec: *claim}]
- apiVersion: autoscaling/v1
  kind: HorizontalPodAutoscaler
  spec: &scaler {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 3}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  spec:
    <<: *scaler
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 5}}}]
- {apiVersion: batch/v1, kind: Job, spec: {template: {metadata: {labels: {a: b}}, spec: *large}}}
- {apiVersion: batch/v1, kind: Job, spec: {suspend: true, template: &once {spec: {<<: *small, restartPolicy: Never}}}}
- apiVersion: batch/v1
  kind: Job
  spec: {completionMode: Indexed, completions: 2, parallelism: 1, backoffLimitPerIndex: 1, template: *once}
- apiVersion: batch/v1
  kind: CronJob
  spec: {schedule: "0 * * * *", concurrencyPolicy: Forbid, jobTemplate: {spec: {template: *once}}}
- apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  spec: {signerName: example.test/a, usages: [client auth], request: SIGNING_REQUEST}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: a}}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [], ports: [{port: 80}]}
- apiVersion: events.k8s.io/v1
  kind: Event
  eventTime: "2026-01-02T03:04:05.000006Z"
  type: Normal
  action: a
  reason: a
  reportingController: example.test/a
  reportingInstance: a
  regarding: {kind: Pod, name: a, namespace: NAMESPACE}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, spec: {priorityLevelConfiguration: {name: a}}}
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: PriorityLevelConfiguration
  spec: {type: Limited, limited: {nominalConcurrencyShares: 1, limitResponse: {type: Reject}}}
- apiVersion: networking.k8s.io/v1
  kind: IPAddress
  metadata: {name: 10.200.0.1}
  spec: {parentRef: {resource: things, name: a}}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  spec:
    rules: [{host: a.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: a, port: {number: 80}}}}]}}]
- {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.test/a}}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  spec: {podSelector: {}, policyTypes: [Ingress], ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}]}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, spec: {cidrs: [10.201.0.0/24]}}
- {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: a}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {selector: {matchLabels: {a: b}}, maxUnavailable: 1}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: &rules [{apiGroups: [a], resources: [a], verbs: [get]}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: *rules}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: a}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: a}
  subjects: [{kind: User, name: a}]
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {selectors: [{cel: {expression: "true"}}]}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  spec: &devices {devices: {requests: [{name: a, exactly: {deviceClassName: a}}]}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: *devices}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  spec: {driver: example.test, nodeName: a, pool: {name: a, generation: 1, resourceSliceCount: 1}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 10}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {podInfoOnMount: true}}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: [{name: example.test, nodeID: a}]}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: a, capacity: 1Gi}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  provisioner: example.test/a
  parameters: {a: b}
  reclaimPolicy: Retain
  volumeBindingMode: Immediate
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: example.test, parameters: {a: b}}
