# One valid object of each built-in kind, using as many of its fields as go together.
apiVersion: v1
kind: Pod
metadata:
  name: full
  labels: {app: web, tier: front}
  annotations: {controller.kubernetes.io/pod-deletion-cost: "5", container.apparmor.security.beta.kubernetes.io/side: localhost/mine}
  finalizers: [example.com/hold]
  ownerReferences: [{apiVersion: example.com/v1, kind: Owner, name: o, uid: "1", controller: true}]
spec:
  schedulerName: nobody
  automountServiceAccountToken: false
  activeDeadlineSeconds: 100
  hostname: web
  subdomain: all
  os: {name: linux}
  dnsPolicy: None
  dnsConfig: {nameservers: [10.0.0.1], searches: [a.example.], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 10.0.0.2, hostnames: [db]}]
  imagePullSecrets: [{name: pull}]
  nodeSelector: {beta.kubernetes.io/os: linux}
  readinessGates: [{conditionType: example.com/open}]
  schedulingGates: [{name: example.com/gate}]
  resourceClaims: [{name: gpu, resourceClaimName: gpu}]
  resources: {limits: {cpu: "4", memory: 2Gi}}
  tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 5}, {operator: Exists}]
  topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, minDomains: 2, nodeTaintsPolicy: Honor,
       labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [tier]}
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: cores, operator: Gt, values: ["1"]}]
            matchFields: [{key: metadata.name, operator: In, values: [node-1]}]
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: disk, operator: In, values: [ssd]}]}}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 5
          podAffinityTerm:
            topologyKey: zone
            namespaces: [other]
            labelSelector: {matchExpressions: [{key: app, operator: Exists}]}
            mismatchLabelKeys: [tier]
  securityContext:
    runAsUser: 1
    fsGroup: 2
    supplementalGroups: [3]
    fsGroupChangePolicy: Always
    seLinuxChangePolicy: Recursive
    sysctls: [{name: net.core.somaxconn, value: "1"}]
    seccompProfile: {type: Localhost, localhostProfile: mine.json}
  initContainers:
    - {name: side, image: "side:1", restartPolicy: Always, startupProbe: {grpc: {port: 9}}}
  containers:
    - name: web
      image: web
      ports: [{name: http, containerPort: 80, hostPort: 8080, hostIP: 10.0.0.3}]
      env:
        - {name: A, value: a}
        - {name: B, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
        - {name: C, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
        - {name: D, valueFrom: {secretKeyRef: {name: s, key: k}}}
      envFrom: [{prefix: P_, configMapRef: {name: c}}]
      resources:
        limits: {cpu: 1500m, memory: 1024Mi, example.com/gpu: "1", hugepages-2Mi: 4Mi}
        requests: {cpu: "0.5"}
        claims: [{name: gpu, request: one}]
      resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]
      volumeMounts: [{name: files, mountPath: /a, subPath: x, readOnly: true, recursiveReadOnly: Enabled, mountPropagation: None}]
      volumeDevices: [{name: scratch, devicePath: /dev/x}]
      livenessProbe: {httpGet: {port: http, httpHeaders: [{name: X-A, value: b}]}, terminationGracePeriodSeconds: 3}
      readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}
      lifecycle: {postStart: {exec: {command: ["true"]}}, preStop: {sleep: {seconds: 1}}}
      securityContext:
        {allowPrivilegeEscalation: false, privileged: false, procMount: Default, appArmorProfile: {type: RuntimeDefault}}
  volumes:
    - name: files
      projected:
        sources:
          - secret: {name: s, items: [{key: k, path: a, mode: 256}]}
          - serviceAccountToken: {path: token, expirationSeconds: 600}
          - downwardAPI: {items: [{path: cpu, resourceFieldRef: {containerName: web, resource: limits.cpu, divisor: 1m}}]}
    - name: scratch
      ephemeral:
        volumeClaimTemplate:
          metadata: {labels: {a: b}}
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: volumes}
template:
  spec:
    hostNetwork: true
    containers:
      - name: c
        image: "registry.example:5000/c:latest"
        ports: [{containerPort: 80, hostPort: 80}]
        securityContext: {windowsOptions: {runAsUserName: 'DOMAIN\user', gmsaCredentialSpecName: g, hostProcess: true}}
    volumes:
      - {name: a, emptyDir: {sizeLimit: 1Gi}}
      - {name: b, hostPath: {path: /x, type: Directory}}
      - {name: c, gitRepo: {repository: r, directory: d}}
      - {name: d, gcePersistentDisk: {pdName: p, partition: 1}}
      - {name: e, nfs: {server: s, path: /p}}
      - {name: f, iscsi: {targetPortal: "t:3260", iqn: "iqn.2001-04.com.example:a", lun: 1, chapAuthSession: true,
                          secretRef: {name: s}, initiatorName: "iqn.2001-04.com.example:b"}}
      - {name: g, flocker: {datasetName: "n"}}
      - {name: h, rbd: {monitors: [m], image: i}}
      - {name: i, cinder: {volumeID: v, secretRef: {name: s}}}
      - {name: j, quobyte: {registry: "r:1", volume: v, tenant: t}}
      - {name: k, fc: {targetWWNs: [w], lun: 1}}
      - {name: l, azureDisk: {diskName: d, diskURI: "https://d", kind: Shared}}
      - {name: m, storageos: {volumeName: v, volumeNamespace: "n"}}
      - {name: o, scaleIO: {gateway: g, system: s, volumeName: v, secretRef: {name: s}}}
      - {name: p, csi: {driver: csi.example.com, nodePublishSecretRef: {name: s}}}
      - {name: q, configMap: {name: c, items: [{key: k, path: a}, {key: l, path: a/b}]}}
      - {name: r, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
      - {name: s, image: {reference: i}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  minReadySeconds: 1
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}
  selector: {matchLabels: {app: web}, matchExpressions: [{key: app, operator: In, values: [web]}]}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: c}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  serviceName: db
  ordinals: {start: 1}
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1, maxUnavailable: 2}}
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: c, image: c, volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 10%}}
  selector: {matchLabels: {app: agent}}
  template: {metadata: {labels: {app: agent}}, spec: {nodeSelector: {none: such}, containers: [{name: c, image: c}]}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: set}
spec:
  replicas: 0
  selector: {matchLabels: {app: set}}
  template: {metadata: {labels: {app: set}}, spec: {containers: [{name: c, image: c}]}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old}
spec:
  replicas: 0
  template: {metadata: {labels: {app: old}}, spec: {containers: [{name: c, image: c}]}}
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: r1}, revision: 1, data: {a: b}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: work}
spec:
  suspend: true
  managedBy: example.com/other
  completionMode: Indexed
  completions: 5
  parallelism: 2
  backoffLimitPerIndex: 1
  maxFailedIndexes: 2
  successPolicy: {rules: [{succeededIndexes: "0,2-3", succeededCount: 2}]}
  podFailurePolicy:
    rules:
      - {action: FailIndex, onExitCodes: {containerName: c, operator: In, values: [1, 2]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
  template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "*/5 1-3 * jan mon"
  timeZone: UTC
  suspend: true
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 5
  jobTemplate: {spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: c, image: c}]}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaler}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}
  minReplicas: 2
  maxReplicas: 5
  behavior: {scaleDown: {stabilizationWindowSeconds: 10, selectPolicy: Min, policies: [{type: Pods, value: 1, periodSeconds: 5}]}}
  metrics:
    - {type: Pods, pods: {metric: {name: m, selector: {matchLabels: {a: b}}}, target: {type: AverageValue, averageValue: 1k}}}
    - {type: Object, object: {describedObject: {kind: Service, name: s}, metric: {name: m}, target: {type: Value, value: "2"}}}
    - {type: External, external: {metric: {name: m}, target: {type: AverageValue, averageValue: "3"}}}
    - {type: ContainerResource, containerResource: {name: memory, container: c, target: {type: AverageValue, averageValue: 1Mi}}}
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: simple}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}, maxReplicas: 3, targetCPUUtilizationPercentage: 60}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: LoadBalancer
  loadBalancerClass: example.com/other
  loadBalancerSourceRanges: [10.0.0.0/8]
  externalIPs: [192.0.2.1]
  externalTrafficPolicy: Cluster
  allocateLoadBalancerNodePorts: false
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 5}}
  trafficDistribution: PreferClose
  selector: {app: web}
  ports: [{name: a, port: 80, targetPort: http, appProtocol: http}, {name: b, port: 81, protocol: UDP}]
---
{apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com.}}
---
apiVersion: v1
kind: Endpoints
metadata: {name: outside}
subsets: [{addresses: [{ip: 192.0.2.1, hostname: a, nodeName: "n"}], ports: [{name: a, port: 80, appProtocol: http}, {name: b, port: 81}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: slice}
addressType: IPv6
ports: [{name: a, port: 80}]
endpoints: [{addresses: ["2001:db8::1"], hostname: a, nodeName: "n", hints: {forZones: [{name: z}], forNodes: [{name: "n"}]}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: fence}
spec:
  podSelector: {matchLabels: {app: web}}
  egress: [{ports: [{port: 80, endPort: 90}], to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}, {namespaceSelector: {}}]}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: door, annotations: {kubernetes.io/ingress.class: c}}
spec:
  ingressClassName: c
  defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: b}}
  tls: [{hosts: ["*.example.com"], secretName: s}]
  rules: [{host: a.example.com, http: {paths: [{path: /a, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: kinds}
spec: {controller: example.com/door, parameters: {apiGroup: example.com, kind: K, name: "n", scope: Namespace, namespace: a}}
---
{apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.9}, spec: {parentRef: {group: example.com, resource: things, name: "n"}}}
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: kinds}, spec: {cidrs: [192.0.2.0/24, "2001:db8::/112"]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, immutable: true, data: {a: b}, binaryData: {c: ZA==}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pull}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: pair}, type: kubernetes.io/tls, stringData: {tls.crt: a, tls.key: b}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: [{name: s, kind: Secret}]}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock}, spec: {holderIdentity: a, leaseDurationSeconds: 5, leaseTransitions: 1, strategy: x}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kinds}, spec: {finalizers: [kubernetes]}}
---
apiVersion: v1
kind: Node
metadata: {name: kinds, labels: {node-role.kubernetes.io/edge: ""}}
spec: {unschedulable: true, podCIDR: 10.9.0.0/24, providerID: p, taints: [{key: a, value: b, effect: NoSchedule}]}
status: {capacity: {cpu: "1", pods: "5"}, addresses: [{type: InternalIP, address: 192.0.2.1}]}
---
apiVersion: v1
kind: Event
metadata: {name: old}
involvedObject: {kind: Pod, name: p, namespace: other}
eventTime: "2020-01-02T03:04:05.000000Z"
reportingComponent: example.com/c
reportingInstance: i
action: a
reason: r
---
apiVersion: events.k8s.io/v1
kind: Event
metadata: {name: new}
regarding: {kind: Pod, name: p, namespace: other}
eventTime: "2020-01-02T03:04:05.000000Z"
series: {count: 2, lastObservedTime: "2020-01-02T03:04:06.000000Z"}
reportingController: example.com/c
reportingInstance: i
action: a
reason: r
note: "n"
type: Normal
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - {type: Container, min: {cpu: 100m}, max: {cpu: "8"}, default: {cpu: "1"}, maxLimitRequestRatio: {cpu: "10"}}
    - {type: PersistentVolumeClaim, max: {storage: 9Gi}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec:
  hard: {pods: "5", requests.cpu: "9"}
  scopes: [Terminating]
  scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: budget}, spec: {minAvailable: 50%, selector: {matchLabels: {a: b}}, unhealthyPodEvictionPolicy: AlwaysAllow}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: kinds}, value: 5, preemptionPolicy: Never}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: kinds}
handler: runc
overhead: {podFixed: {cpu: 1m}}
scheduling: {nodeSelector: {a: b}, tolerations: [{key: a, operator: Exists}]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  storageClassName: none
  volumeAttributesClassName: fast
  accessModes: [ReadWriteOncePod]
  resources: {requests: {storage: 1Gi}}
  selector: {matchLabels: {a: b}}
  dataSource: {kind: PersistentVolumeClaim, name: other}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: kinds}
spec:
  storageClassName: other
  volumeAttributesClassName: fast
  accessModes: [ReadWriteMany]
  capacity: {storage: 1Gi}
  csi: {driver: csi.example.com, volumeHandle: h, nodePublishSecretRef: {name: s, namespace: "n"}}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: kinds}
provisioner: example.com/Disk
parameters: {a: b}
reclaimPolicy: Retain
allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]
---
{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: kinds}, driverName: csi.example.com, parameters: {a: b}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: kinds}
spec: {attachRequired: false, fsGroupPolicy: File, volumeLifecycleModes: [Ephemeral], tokenRequests: [{audience: a, expirationSeconds: 600}]}
---
{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: kinds}, spec: {drivers: [{name: csi.example.com, nodeID: "n", topologyKeys: [zone], allocatable: {count: 1}}]}}
---
{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: room}, storageClassName: c, capacity: 1Gi, nodeTopology: {matchLabels: {a: b}}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: kinds}
spec: {attacher: csi.example.com, nodeName: "n", source: {inlineVolumeSpec: {accessModes: [ReadWriteOnce], csi: {driver: d, volumeHandle: h}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: kinds}, rules: [{nonResourceURLs: [/x], verbs: [get]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {kind: Role, name: reader}
subjects: [{kind: User, name: u}, {kind: ServiceAccount, name: robot}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kinds}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kinds}
subjects: [{kind: Group, name: g}, {kind: ServiceAccount, name: robot, namespace: "n"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: kinds}
webhooks:
  - name: a.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 5
    clientConfig: {service: {namespace: "n", name: s, path: /a/b, port: 443}}
    matchConditions: [{name: never, expression: "false"}]
    rules: [{operations: [CREATE], apiGroups: [none.example.com], apiVersions: [v1], resources: ["things/*"], scope: Cluster}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: kinds}
webhooks: [{name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://hook.invalid/a"}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: kinds}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints: {resourceRules: [{operations: ["*"], apiGroups: [none.example.com], apiVersions: ["*"], resources: ["*"], resourceNames: [a]}]}
  variables: [{name: "n", expression: "1"}]
  validations: [{expression: "variables.n == 1", message: m, messageExpression: "'m'", reason: Invalid}]
  auditAnnotations: [{key: k, valueExpression: "'v'"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: kinds}
spec: {policyName: kinds, validationActions: [Warn], paramRef: {name: p, parameterNotFoundAction: Allow}, matchResources: {}}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.kinds.example.com}
spec: {group: kinds.example.com, version: v1, groupPriorityMinimum: 5, versionPriority: 5}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: kinds}
spec:
  priorityLevelConfiguration: {name: kinds}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: "n", name: s}}, {kind: User, user: {name: u}}]
      resourceRules: [{verbs: [get], apiGroups: ["*"], resources: ["*"], namespaces: ["n"]}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: [/a/*]}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: kinds}
spec: {type: Limited, limited: {lendablePercent: 5, borrowingLimitPercent: 5, limitResponse: {type: Queue, queuing: {queues: 16, handSize: 4}}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: kinds}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
  config: [{opaque: {driver: gpu.example.com, parameters: {a: b}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests:
      - {name: one, exactly: {deviceClassName: c, count: 2, tolerations: [{key: a, value: b, effect: NoSchedule}]}}
      - name: two
        firstAvailable:
          - name: big
            deviceClassName: c
            allocationMode: All
            selectors: [{cel: {expression: "device.capacity['gpu.example.com'].memory.compareTo(quantity('1Gi')) > 0"}}]
    constraints: [{requests: [one, two/big], matchAttribute: gpu.example.com/model}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpu}
spec: {metadata: {labels: {a: b}}, spec: {devices: {requests: [{name: one, exactly: {deviceClassName: c}}]}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: kinds}
spec:
  driver: gpu.example.com
  allNodes: true
  pool: {name: a/b, generation: 1, resourceSliceCount: 1}
  devices: [{name: d, attributes: {model: {string: m}, example.com/v: {version: 1.2.3}}, capacity: {memory: {value: 1Gi}}}]
