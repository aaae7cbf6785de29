# Written by deploy/helm/generate.py. Do not edit.
crds:
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: workerclusters.roadstead.io
  spec:
    group: roadstead.io
    scope: Cluster
    names:
      kind: WorkerCluster
      plural: workerclusters
      singular: workercluster
      shortNames:
      - wc
      categories:
      - roadstead
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Ready
        jsonPath: .status.conditions[?(@.type=="Ready")].status
        type: string
        priority: 0
      - name: Reason
        jsonPath: .status.conditions[?(@.type=="Ready")].reason
        type: string
        priority: 0
      - name: Cordoned
        jsonPath: .spec.cordoned
        type: boolean
        priority: 0
      - name: Version
        jsonPath: .status.version
        type: string
        priority: 0
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
        priority: 0
      schema:
        openAPIV3Schema:
          description: A cluster that races for jobs.
          properties:
            metadata:
              type: object
              properties:
                name:
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
            spec:
              properties:
                kubeconfigSecretRef:
                  properties:
                    name:
                      description: A Secret in Roadstead's own namespace on the manager.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    key:
                      type: string
                      default: kubeconfig
                  required:
                  - name
                  type: object
                agent:
                  description: The cluster is served by `roadstead worker --agent`, which runs inside it.
                  properties:
                    passwordSHA256:
                      description: The digest of its Redis password, in hex. The manager never holds the password itself.
                      pattern: ^[0-9a-f]{64}$
                      type: string
                  required:
                  - passwordSHA256
                  type: object
                clusterUID:
                  maxLength: 64
                  minLength: 1
                  type: string
                  description: 'The UID of the cluster''s kube-system namespace. Another cluster is refused. For an agent,

                    the dispatcher records it at their first contact.'
                  x-kubernetes-validations:
                  - message: remove the cluster and add the other one
                    rule: self == oldSelf
                namespaces:
                  items:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  maxItems: 1024
                  minItems: 1
                  type: array
                  description: 'It takes new jobs only from these. Default: from all.'
                capacityProvider:
                  enum:
                  - ProvisioningRequests
                  - Placeholders
                  - FreeRoom
                  type: string
                  description: 'How it is asked for room: by ProvisioningRequests, by placeholder pods that make Karpenter or

                    an autoscaler add nodes, or by counting the free room on its nodes. `roadstead cluster add`

                    detects it.'
                provisioningRequests:
                  description: 'Counts only without capacityProvider: true is ProvisioningRequests, and false FreeRoom.'
                  type: boolean
                  default: true
                createNamespaces:
                  type: boolean
                  description: 'A job''s namespace is created there if it is missing, with the manager''s Pod Security labels.

                    Roadstead never changes or deletes a namespace.'
                allowExec:
                  type: boolean
                  description: 'Users may reach their jobs'' pods there with `roadstead exec` and `roadstead port-forward`.

                    The cluster must also grant its workers those rights.'
                overrides:
                  properties:
                    images:
                      items:
                        properties:
                          from:
                            description: A registry, with or without a path. `busybox` counts as docker.io/library/busybox.
                            maxLength: 200
                            pattern: ^(([A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?(\.[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?)+|localhost)(:[0-9]{1,5})?|[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?:[0-9]{1,5})(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*/?$
                            type: string
                          to:
                            description: What takes its place. The rest of the name, the tag and the digest stay.
                            maxLength: 200
                            pattern: ^(([A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?(\.[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?)+|localhost)(:[0-9]{1,5})?|[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?:[0-9]{1,5})(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)*/?$
                            type: string
                        required:
                        - from
                        - to
                        type: object
                      maxItems: 64
                      type: array
                      description: Where images are pulled from. The longest match counts, and only once.
                      x-kubernetes-list-map-keys:
                      - from
                      x-kubernetes-list-type: map
                    env:
                      items:
                        properties:
                          name:
                            description: It replaces the job's own variable of this name.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z][-._a-zA-Z0-9]*$
                            type: string
                          namespace:
                            description: Only for jobs of this namespace, in place of an entry for all.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                            default: ''
                          value:
                            maxLength: 4096
                            type: string
                            description: 'Not a secret: whoever can read the WorkerCluster or the pod can read it.'
                          valueFrom:
                            properties:
                              secretKeyRef:
                                properties:
                                  name:
                                    description: In the job's namespace, on that cluster.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                  key:
                                    maxLength: 253
                                    pattern: ^[-._a-zA-Z0-9]+$
                                    type: string
                                  optional:
                                    type: boolean
                                    description: The job may run there without it.
                                required:
                                - name
                                - key
                                type: object
                                description: A key of a Secret.
                              configMapKeyRef:
                                properties:
                                  name:
                                    description: In the job's namespace, on that cluster.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                  key:
                                    maxLength: 253
                                    pattern: ^[-._a-zA-Z0-9]+$
                                    type: string
                                  optional:
                                    type: boolean
                                    description: The job may run there without it.
                                required:
                                - name
                                - key
                                type: object
                                description: A key of a ConfigMap.
                              fieldRef:
                                properties:
                                  fieldPath:
                                    description: Such as spec.nodeName.
                                    maxLength: 400
                                    minLength: 1
                                    type: string
                                required:
                                - fieldPath
                                type: object
                                description: A field of the pod.
                            type: object
                            x-kubernetes-validations:
                            - message: give it one of secretKeyRef, configMapKeyRef and fieldRef
                              rule: '(has(self.secretKeyRef) ? 1 : 0) + (has(self.configMapKeyRef) ? 1 : 0) + (has(self.fieldRef) ? 1 : 0) == 1'
                            description: Read on that cluster when the pod starts. Use this for a secret.
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: give it either value or valueFrom
                          rule: has(self.value) != has(self.valueFrom)
                        - message: an identity belongs to one team, so give it a namespace
                          rule: '!self.name.startsWith(''AZURE_CLIENT_'') || has(self.valueFrom) || self.__namespace__ != '''''
                      maxItems: 128
                      type: array
                      description: Environment variables for every container.
                      x-kubernetes-list-map-keys:
                      - name
                      - namespace
                      x-kubernetes-list-type: map
                    storageClasses:
                      items:
                        properties:
                          from:
                            description: The name in the job.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          to:
                            description: The name on that cluster.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          namespace:
                            description: Only for jobs of this namespace, in place of an entry for all.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                            default: ''
                        required:
                        - from
                        - to
                        type: object
                      maxItems: 64
                      type: array
                      description: For the claims that a job makes itself, such as those of ephemeral volumes.
                      x-kubernetes-list-map-keys:
                      - from
                      - namespace
                      x-kubernetes-list-type: map
                    claims:
                      items:
                        properties:
                          from:
                            description: The name in the job.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          to:
                            description: The name on that cluster.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          namespace:
                            description: Only for jobs of this namespace, in place of an entry for all.
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                            type: string
                            default: ''
                        required:
                        - from
                        - to
                        type: object
                      maxItems: 256
                      type: array
                      description: For the PersistentVolumeClaims that a job mounts.
                      x-kubernetes-list-map-keys:
                      - from
                      - namespace
                      x-kubernetes-list-type: map
                    flavors:
                      items:
                        properties:
                          name:
                            description: The ResourceFlavor.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          nodeSelector:
                            additionalProperties:
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              type: string
                            maxProperties: 8
                            type: object
                            description: Added to the flavor's nodeLabels. For a key that both have, this value counts.
                            x-kubernetes-validations:
                            - message: nodeSelector has a key that no label can have
                              rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                          replaceNodeLabels:
                            type: boolean
                            description: The flavor's own nodeLabels are left out, since that cluster's nodes do not have them.
                          tolerations:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                  - Equal
                                  - Exists
                                  type: string
                                value:
                                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                  type: string
                                effect:
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  - ''
                                  type: string
                                tolerationSeconds:
                                  type: integer
                              type: object
                            maxItems: 8
                            type: array
                            description: Added to the flavor's.
                        required:
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: a toleration needs a key or the operator Exists, and Exists takes no value
                          rule: '!has(self.tolerations) || self.tolerations.all(t, has(t.operator) && t.operator == ''Exists'' ? !has(t.value) || t.value == '''' : has(t.key) && t.key != '''')'
                      maxItems: 32
                      type: array
                      description: How that cluster's nodes of each ResourceFlavor are chosen.
                      x-kubernetes-list-map-keys:
                      - name
                      x-kubernetes-list-type: map
                    workloadIdentities:
                      items:
                        description: Pods of one service account get the label azure.workload.identity/use.
                        properties:
                          namespace:
                            description: No job of another namespace gets this identity.
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          from:
                            description: The service account that the job names. A pod that names none has `default`.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                            default: default
                          to:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                            description: 'The service account that it runs as on that cluster. Default: the same.'
                          clientID:
                            pattern: ^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$
                            type: string
                            description: 'Becomes AZURE_CLIENT_ID. Default: Azure takes it from the service account''s annotation.'
                        required:
                        - namespace
                        type: object
                      maxItems: 256
                      type: array
                      description: The Azure identity of each team's pods there.
                      x-kubernetes-list-map-keys:
                      - namespace
                      - from
                      x-kubernetes-list-type: map
                  type: object
                  description: How jobs differ there. An edit applies to races at once, and to no job that has started.
                cordoned:
                  description: No new job goes there.
                  type: boolean
                  default: false
                draining:
                  description: No new job goes there, and its jobs are stopped and race again.
                  type: boolean
                  default: false
                drainAt:
                  format: date-time
                  type: string
                  description: 'When the dispatcher is to drain it. Until then it takes only jobs whose time limit ends

                    before that.'
                fenced:
                  description: An operator or Azure vouches that nothing runs there, so its jobs move at once.
                  type: boolean
                  default: false
                aks:
                  description: What Azure said of it at the last `roadstead cluster add --aks`.
                  properties:
                    resourceID:
                      description: The cluster is fenced once it does not answer and Azure says that this has been deleted.
                      type: string
                    region:
                      type: string
                    pools:
                      items:
                        properties:
                          name:
                            type: string
                          vmSize:
                            type: string
                          minNodes:
                            type: integer
                          maxNodes:
                            type: integer
                          autoscaled:
                            type: boolean
                          spot:
                            type: boolean
                        required:
                        - name
                        - minNodes
                        - maxNodes
                        - autoscaled
                        - spot
                        type: object
                      type: array
                  required:
                  - resourceID
                  - region
                  - pools
                  type: object
                drill:
                  description: What `roadstead drill --live` makes the cluster seem to suffer, for some jobs alone.
                  properties:
                    kind:
                      enum:
                      - cluster-loss
                      - stockout
                      type: string
                    namespace:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    jobs:
                      items:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      maxItems: 16
                      minItems: 1
                      type: array
                    beganAt:
                      format: date-time
                      type: string
                    expiresAt:
                      description: From then on it has no effect, and the dispatcher removes it.
                      format: date-time
                      type: string
                  required:
                  - kind
                  - namespace
                  - jobs
                  - beganAt
                  - expiresAt
                  type: object
                prices:
                  items:
                    properties:
                      flavor:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      perNodeHour:
                        maximum: 999999999
                        minimum: 0
                        pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                        x-kubernetes-int-or-string: true
                        description: Such as "27.20". A job pays for its share of a node, by the ResourceFlavor's nodeSize.
                      perResourceHour:
                        additionalProperties:
                          maximum: 999999999
                          minimum: 0
                          pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                          x-kubernetes-int-or-string: true
                        maxProperties: 16
                        type: object
                        description: 'Such as nvidia.com/gpu: "3.40"; memory is by the GiB. With this, a job pays for these

                          resources and no others.'
                      currency:
                        pattern: ^[A-Z]{3}$
                        type: string
                        description: Such as USD. Amounts in different currencies are never added.
                    required:
                    - flavor
                    type: object
                    x-kubernetes-validations:
                    - message: give it perNodeHour or perResourceHour
                      rule: has(self.perNodeHour) || has(self.perResourceHour)
                  maxItems: 64
                  type: array
                  description: What each ResourceFlavor costs there. `roadstead price` sets them.
                  x-kubernetes-list-map-keys:
                  - flavor
                  x-kubernetes-list-type: map
                idleNodesGoAfter:
                  description: Its autoscaler's scale-down-unneeded-time. It serves only for estimates.
                  pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                  type: string
                  default: 10m
              type: object
              x-kubernetes-validations:
              - message: give it either kubeconfigSecretRef or agent
                rule: has(self.kubeconfigSecretRef) != has(self.agent)
              - message: clusterUID is required
                rule: has(self.clusterUID) || has(self.agent)
              - message: clusterUID cannot be removed
                rule: has(self.clusterUID) || !has(oldSelf.clusterUID)
              - message: provisioningRequests does not count beside capacityProvider; change that
                rule: '!has(self.capacityProvider) || self.provisioningRequests in [oldSelf.provisioningRequests, self.capacityProvider == ''ProvisioningRequests'']'
            apiVersion:
              type: string
            kind:
              type: string
            status:
              properties:
                version:
                  type: string
                topologySchedulers:
                  items:
                    type: string
                  type: array
                  description: The schedulers there that read topology annotations themselves.
                detectedProvider:
                  enum:
                  - ProvisioningRequests
                  - Placeholders
                  - FreeRoom
                  type: string
                  description: The capacity provider that its autoscaler calls for, if a worker can tell.
                pools:
                  items:
                    description: A node pool, by the autoscaler's status ConfigMap.
                    properties:
                      name:
                        type: string
                      maxSize:
                        type: integer
                      obstacle:
                        properties:
                          reason:
                            description: A stable code.
                            type: string
                          message:
                            description: The same in plain words, with the remedy where there is one.
                            type: string
                        required:
                        - reason
                        type: object
                        description: Why it cannot grow just now.
                    required:
                    - name
                    - maxSize
                    type: object
                  type: array
                unreachableSeconds:
                  description: For how long probes have been seen to fail. Roadstead's own outages do not count.
                  type: integer
                trackRecords:
                  items:
                    properties:
                      flavor:
                        type: string
                      updatedAt:
                        format: date-time
                        type: string
                      requests:
                        description: How many have been learnt from.
                        type: integer
                      medianSeconds:
                        description: From a request to new nodes, while there is stock.
                        minimum: 0.1
                        type: number
                      spread:
                        description: The standard deviation of the logarithm of that time.
                        maximum: 2
                        minimum: 0.1
                        type: number
                      doubt:
                        description: The same of the median itself. It grows while nothing is learnt.
                        maximum: 1
                        minimum: 0
                        type: number
                      timedAt:
                        format: date-time
                        type: string
                      outOfStock:
                        description: As last seen.
                        type: boolean
                      stockSeenAt:
                        format: date-time
                        type: string
                      outOfStockShare:
                        description: Of the last day or so.
                        maximum: 1
                        minimum: 0
                        type: number
                      refusalSeconds:
                        description: How long a refusal takes to show.
                        minimum: 0.1
                        type: number
                      warmHitRate:
                        description: How often idle nodes that were counted on served the job.
                        maximum: 1
                        minimum: 0
                        type: number
                      runSeconds:
                        description: How long a job keeps its nodes, on average.
                        minimum: 0
                        type: number
                    required:
                    - flavor
                    type: object
                  maxItems: 32
                  type: array
                  description: What the races of all queues have shown, by flavor.
                conditions:
                  items:
                    properties:
                      type:
                        type: string
                      status:
                        enum:
                        - 'True'
                        - 'False'
                        - Unknown
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        format: date-time
                        type: string
                    required:
                    - type
                    - status
                    - reason
                    - lastTransitionTime
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                  - type
                  x-kubernetes-list-type: map
              type: object
          required:
          - spec
          type: object
      subresources:
        status: {}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: cohorts.roadstead.io
  spec:
    group: roadstead.io
    scope: Cluster
    names:
      kind: Cohort
      plural: cohorts
      singular: cohort
      shortNames: []
      categories:
      - roadstead
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Active
        jsonPath: .status.conditions[?(@.type=="Active")].status
        type: string
        priority: 0
      - name: Parent
        jsonPath: .spec.parentName
        type: string
        priority: 0
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
        priority: 0
      schema:
        openAPIV3Schema:
          description: Queues and other cohorts that share quota.
          properties:
            metadata:
              type: object
            spec:
              description: Its resourceGroups are a pool for its members, on top of their own quotas.
              properties:
                resourceGroups:
                  items:
                    description: Resources that a pod must take from one and the same flavor.
                    properties:
                      coveredResources:
                        items:
                          maxLength: 317
                          minLength: 1
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                      flavors:
                        description: Tried in this order.
                        items:
                          properties:
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            resources:
                              items:
                                properties:
                                  name:
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  nominalQuota:
                                    description: How much the queue's jobs may hold at once, over the whole fleet.
                                    maxLength: 64
                                    minimum: 0
                                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  borrowingLimit:
                                    maxLength: 64
                                    minimum: 0
                                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                    description: 'How much more it may take from its cohort. Default: all that is free.'
                                  lendingLimit:
                                    maxLength: 64
                                    minimum: 0
                                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                    description: 'How much of its quota others may borrow; the rest is always there. Default: all of it.'
                                required:
                                - name
                                - nominalQuota
                                type: object
                              maxItems: 64
                              minItems: 1
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                          required:
                          - name
                          - resources
                          type: object
                        maxItems: 64
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    required:
                    - coveredResources
                    - flavors
                    type: object
                    x-kubernetes-validations:
                    - message: each flavor must give a quota for exactly the coveredResources
                      rule: self.flavors.all(f, size(f.resources) == size(self.coveredResources))
                  maxItems: 16
                  type: array
                fairSharing:
                  properties:
                    weight:
                      description: With twice the weight, twice as much may be borrowed. 0 always comes last.
                      maxLength: 64
                      minimum: 0
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                      default: '1'
                  type: object
                parentName:
                  maxLength: 253
                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                  type: string
                sharing:
                  description: Only for a cohort without a parent.
                  properties:
                    mode:
                      enum:
                      - Classic
                      - Fair
                      type: string
                      description: 'Default: Fair if any queue or cohort in the tree sets fairSharing.'
                    preemptionStrategies:
                      description: Under fair sharing, the tests that a victim must pass one of, tried in this order.
                      items:
                        enum:
                        - LessThanOrEqualToFinalShare
                        - LessThanInitialShare
                        type: string
                      maxItems: 2
                      minItems: 1
                      type: array
                      default:
                      - LessThanOrEqualToFinalShare
                      - LessThanInitialShare
                    comparePriorities:
                      description: 'False: jobs of different queues are admitted by age, whatever their priorities.'
                      type: boolean
                      default: true
                  type: object
              type: object
              default: {}
            apiVersion:
              type: string
            kind:
              type: string
            status:
              properties:
                conditions:
                  items:
                    properties:
                      type:
                        type: string
                      status:
                        enum:
                        - 'True'
                        - 'False'
                        - Unknown
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        format: date-time
                        type: string
                    required:
                    - type
                    - status
                    - reason
                    - lastTransitionTime
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                  - type
                  x-kubernetes-list-type: map
              type: object
          required: []
          type: object
      subresources:
        status: {}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: globalqueues.roadstead.io
  spec:
    group: roadstead.io
    scope: Cluster
    names:
      kind: GlobalQueue
      plural: globalqueues
      singular: globalqueue
      shortNames:
      - gq
      categories:
      - roadstead
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Active
        jsonPath: .status.conditions[?(@.type=="Active")].status
        type: string
        priority: 0
      - name: Pending
        jsonPath: .status.pendingWorkloads
        type: integer
        priority: 0
      - name: Reserving
        jsonPath: .status.reservingWorkloads
        type: integer
        priority: 0
      - name: Cohort
        jsonPath: .spec.cohortName
        type: string
        priority: 0
      - name: Strategy
        jsonPath: .spec.dispatch.strategy
        type: string
        priority: 0
      - name: Clusters
        jsonPath: .spec.dispatch.clusters
        type: string
        priority: 1
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
        priority: 0
      schema:
        openAPIV3Schema:
          description: Quota over the whole fleet, and how its jobs race.
          properties:
            metadata:
              type: object
            spec:
              properties:
                resourceGroups:
                  items:
                    description: Resources that a pod must take from one and the same flavor.
                    properties:
                      coveredResources:
                        items:
                          maxLength: 317
                          minLength: 1
                          type: string
                        maxItems: 64
                        minItems: 1
                        type: array
                      flavors:
                        description: Tried in this order.
                        items:
                          properties:
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            resources:
                              items:
                                properties:
                                  name:
                                    maxLength: 317
                                    minLength: 1
                                    type: string
                                  nominalQuota:
                                    description: How much the queue's jobs may hold at once, over the whole fleet.
                                    maxLength: 64
                                    minimum: 0
                                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                  borrowingLimit:
                                    maxLength: 64
                                    minimum: 0
                                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                    description: 'How much more it may take from its cohort. Default: all that is free.'
                                  lendingLimit:
                                    maxLength: 64
                                    minimum: 0
                                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                    x-kubernetes-int-or-string: true
                                    description: 'How much of its quota others may borrow; the rest is always there. Default: all of it.'
                                required:
                                - name
                                - nominalQuota
                                type: object
                              maxItems: 64
                              minItems: 1
                              type: array
                              x-kubernetes-list-map-keys:
                              - name
                              x-kubernetes-list-type: map
                          required:
                          - name
                          - resources
                          type: object
                        maxItems: 64
                        minItems: 1
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    required:
                    - coveredResources
                    - flavors
                    type: object
                    x-kubernetes-validations:
                    - message: each flavor must give a quota for exactly the coveredResources
                      rule: self.flavors.all(f, size(f.resources) == size(self.coveredResources))
                  maxItems: 16
                  type: array
                fairSharing:
                  properties:
                    weight:
                      description: With twice the weight, twice as much may be borrowed. 0 always comes last.
                      maxLength: 64
                      minimum: 0
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                      default: '1'
                  type: object
                cohortName:
                  maxLength: 253
                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                  type: string
                  description: Queues of one cohort borrow each other's unused quota.
                namespaceSelector:
                  properties:
                    matchLabels:
                      additionalProperties:
                        type: string
                      type: object
                    matchExpressions:
                      items:
                        properties:
                          key:
                            type: string
                          operator:
                            enum:
                            - In
                            - NotIn
                            - Exists
                            - DoesNotExist
                            type: string
                          values:
                            items:
                              type: string
                            type: array
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                  type: object
                  x-kubernetes-map-type: atomic
                  description: 'The namespaces that may use the queue: {} is all of them, and unset is none.'
                queueingStrategy:
                  enum:
                  - StrictFIFO
                  - BestEffortFIFO
                  - Backfill
                  type: string
                  description: 'Which jobs may pass one that does not fit yet: any under BestEffortFIFO, none under

                    StrictFIFO, and under Backfill those that will not delay it.'
                  default: BestEffortFIFO
                admissionScope:
                  properties:
                    admissionMode:
                      description: Under the first, jobs of the LocalQueue that has used least lately go first.
                      enum:
                      - UsageBasedAdmissionFairSharing
                      - NoAdmissionFairSharing
                      type: string
                  required:
                  - admissionMode
                  type: object
                  description: Whether its LocalQueues' recent usage orders its jobs, ahead of priority and age.
                admissionFairSharing:
                  description: How that usage is counted.
                  properties:
                    usageHalfLifeTime:
                      description: Usage counts half after this long. At 0s none is counted.
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      default: 168h
                    usageSamplingInterval:
                      description: 'A job is charged for this long when it is admitted, and the order is renewed at least this

                        often. At least 1s.'
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      default: 5m
                    resourceWeights:
                      additionalProperties:
                        maximum: 1000000000000
                        minimum: 0
                        type: number
                      description: 'What one unit counts, which for memory is a byte. Default: 1 for a GPU or any other extended

                        resource, 0.01 for a CPU, 0.001 for a GiB of memory, and 0 for the rest.'
                      maxProperties: 64
                      type: object
                  type: object
                requeuingTimestamp:
                  enum:
                  - Creation
                  - Eviction
                  type: string
                  description: 'What an evicted job''s age counts from. Default: its eviction if it failed to start or to be

                    provisioned, and otherwise its creation.'
                flavorFungibility:
                  description: Whether to try the next flavor before borrowing or preempting in this one.
                  properties:
                    whenCanBorrow:
                      enum:
                      - MayStopSearch
                      - TryNextFlavor
                      type: string
                      default: MayStopSearch
                    whenCanPreempt:
                      enum:
                      - MayStopSearch
                      - TryNextFlavor
                      type: string
                      default: TryNextFlavor
                    preference:
                      enum:
                      - BorrowingOverPreemption
                      - PreemptionOverBorrowing
                      type: string
                      description: 'Decides when every flavor takes one or the other. Default: BorrowingOverPreemption.'
                  type: object
                  default: {}
                preemption:
                  properties:
                    withinClusterQueue:
                      description: Which jobs of its own queue a job may preempt.
                      enum:
                      - Never
                      - LowerPriority
                      - LowerOrNewerEqualPriority
                      type: string
                      default: Never
                    reclaimWithinCohort:
                      description: Which jobs of borrowing queues a job may preempt to get its own quota or its fair share.
                      enum:
                      - Never
                      - LowerPriority
                      - Any
                      type: string
                      default: Never
                    borrowWithinCohort:
                      description: Whether a job that has to borrow may preempt other borrowers.
                      properties:
                        policy:
                          enum:
                          - Never
                          - LowerPriority
                          type: string
                          default: Never
                        maxPriorityThreshold:
                          minimum: -2147483648
                          type: integer
                          description: Jobs of a higher priority than this are spared.
                          maximum: 2147483647
                      type: object
                      default: {}
                    minimumRunTime:
                      description: This queue's jobs are not preempted until they have run for this long.
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      default: 0s
                  type: object
                  default: {}
                stopPolicy:
                  enum:
                  - None
                  - Hold
                  - HoldAndDrain
                  type: string
                  description: Hold admits nothing and calls off races. HoldAndDrain also evicts what runs.
                  default: None
                dispatch:
                  description: Where and how jobs race. An attempt keeps its settings, unless Restart is given up.
                  properties:
                    clusters:
                      items:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      description: 'The WorkerClusters that race. Default: every cluster.'
                    clusterSelector:
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                      type: object
                      x-kubernetes-map-type: atomic
                      description: Chooses the WorkerClusters by label instead.
                    strategy:
                      enum:
                      - AllAtOnce
                      - Incremental
                      - Adaptive
                      type: string
                      description: 'Adaptive learns which cluster to ask first, and when one more is worth its idle nodes.

                        AllAtOnce asks them all together. Incremental asks them in order, more after each delay.'
                      default: Adaptive
                    incremental:
                      description: For the strategy of that name.
                      properties:
                        stepSize:
                          description: How many clusters each round adds.
                          maximum: 256
                          minimum: 1
                          type: integer
                          default: 1
                        delay:
                          description: The length of a round.
                          pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 3m
                      type: object
                    adaptive:
                      description: For the strategy of that name.
                      properties:
                        waitCost:
                          description: 'How many idle node-minutes are as bad as one minute of a job''s waiting. With prices, those

                            are minutes of the cheapest cluster''s nodes.'
                          maximum: 999999999
                          minimum: 0
                          pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?$
                          x-kubernetes-int-or-string: true
                          default: '34'
                      type: object
                    preferredHeadStart:
                      description: 'For how long only the clusters that a job prefers are asked, while one of them can deliver.

                        At most half of provisioning.timeout counts.'
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      default: 5m
                    provisioning:
                      description: What is asked of each cluster's autoscaler.
                      properties:
                        className:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                          default: best-effort-atomic-scale-up.autoscaling.x-k8s.io
                        parameters:
                          additionalProperties:
                            maxLength: 255
                            type: string
                          maxProperties: 100
                          type: object
                          description: Passed on in each ProvisioningRequest.
                        managedResources:
                          items:
                            type: string
                          maxItems: 100
                          type: array
                          description: 'className and parameters apply only to pods that ask for one of these. The others get a

                            request of the default class. Default: all pods.'
                        timeout:
                          description: After this long without a winner the job returns its quota and queues again.
                          pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 30m
                        retryStrategy:
                          description: Fresh requests on a cluster whose request failed or whose booking expired.
                          properties:
                            backoffLimitCount:
                              description: Retries on one cluster in one attempt.
                              minimum: 0
                              type: integer
                              default: 3
                            backoffBaseSeconds:
                              description: The pause before the first retry; it doubles.
                              minimum: 0
                              type: integer
                              default: 10
                            backoffMaxSeconds:
                              minimum: 0
                              type: integer
                              default: 600
                          type: object
                          default: {}
                      type: object
                      default: {}
                    podsReadyTimeout:
                      description: Pods that are not all ready for this long send the job back to the race.
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      default: 20m
                    retainFinished:
                      description: How long a finished copy stays on its cluster, so that its pods can be looked at.
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      default: 10m
                    requeue:
                      description: The pause before a job that was sent back may race again.
                      properties:
                        backoffBase:
                          description: Doubles with each failed start in a row.
                          pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 10s
                        backoffMax:
                          pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 10m
                      type: object
                      default: {}
                    failover:
                      description: What happens to a job whose cluster is lost.
                      properties:
                        policy:
                          enum:
                          - Restart
                          - Lease
                          - Wait
                          type: string
                          description: 'Wait: stay until the cluster returns or is fenced. Lease: race again once the lost cluster

                            must have stopped the job. Restart: race again, at the risk of two copies running at once.'
                          default: Wait
                        lostAfter:
                          description: How long a cluster's probes must fail before it counts as lost.
                          pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 15m
                        leaseMargin:
                          description: Extra wait after a lease ends. It must cover the clock skew between the clusters.
                          pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                          type: string
                          default: 30s
                      type: object
                      default: {}
                  type: object
                  x-kubernetes-validations:
                  - message: set clusters or clusterSelector, not both
                    rule: '!(has(self.clusters) && has(self.clusterSelector))'
                  - message: 'incremental applies only with strategy: Incremental; set that, or remove incremental'
                    rule: '!has(self.incremental) || (has(self.strategy) && self.strategy == ''Incremental'')'
                  - message: 'adaptive applies only with strategy: Adaptive; set that, or remove adaptive'
                    rule: '!has(self.adaptive) || (has(self.strategy) && self.strategy == ''Adaptive'')'
                  default: {}
                budget:
                  properties:
                    limits:
                      description: Once any of these is spent, new jobs that ask for its resource wait.
                      items:
                        properties:
                          resource:
                            description: One that the GlobalQueue covers, such as nvidia.com/gpu. All its flavors count alike.
                            maxLength: 317
                            minLength: 1
                            type: string
                          hours:
                            description: 'Resource-hours for each period: 8 GPUs for 3 hours are 24. For memory, write 500Gi.'
                            maxLength: 64
                            minimum: 0
                            pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          period:
                            enum:
                            - Day
                            - Week
                            - Month
                            type: string
                            description: A calendar period in UTC. A week begins on Monday.
                        required:
                        - resource
                        - hours
                        - period
                        type: object
                      maxItems: 16
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - resource
                      - period
                      x-kubernetes-list-type: map
                    whenSpent:
                      enum:
                      - Finish
                      - Stop
                      type: string
                      description: Finish lets running jobs go on. Stop evicts them, and they wait with their progress kept.
                      default: Finish
                  required:
                  - limits
                  type: object
                  description: Resource-hours that all its jobs together may use in a day, a week or a month.
                runTime:
                  description: How long a job may run. Of a LocalQueue's and its GlobalQueue's, the stricter counts.
                  properties:
                    default:
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      x-kubernetes-validations:
                      - message: make it longer than 0, or leave it out for no limit
                        rule: self.matches('[1-9]')
                      description: 'For a job that declares no limit of its own. Default: the same as max.'
                    max:
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      description: 'A job that declares more is not admitted. Default: no limit.'
                      x-kubernetes-validations:
                      - message: make it longer than 0, or leave it out for no limit
                        rule: self.matches('[1-9]')
                  type: object
                notify:
                  items:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  maxItems: 8
                  type: array
                  description: Webhooks of the administrator's list that are told when its jobs start, fail and finish.
              type: object
            apiVersion:
              type: string
            kind:
              type: string
            status:
              properties:
                pendingWorkloads:
                  type: integer
                reservingWorkloads:
                  description: Jobs that hold quota, racing or running.
                  type: integer
                flavorsReservation:
                  items:
                    properties:
                      name:
                        type: string
                      resources:
                        items:
                          properties:
                            name:
                              type: string
                            total:
                              maxLength: 64
                              minimum: 0
                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            borrowed:
                              description: The part of the total that is above the nominal quota.
                              maxLength: 64
                              minimum: 0
                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                          required:
                          - name
                          - total
                          type: object
                        type: array
                    required:
                    - name
                    - resources
                    type: object
                  type: array
                fairSharing:
                  properties:
                    weightedShare:
                      description: Thousandths of the lendable quota borrowed in the dominant resource, over the weight.
                      type: integer
                  required:
                  - weightedShare
                  type: object
                budget:
                  properties:
                    updatedAt:
                      description: While jobs run, the figures are written once a minute.
                      format: date-time
                      type: string
                    limits:
                      items:
                        description: Hours are of cores, GiB or devices.
                        properties:
                          resource:
                            type: string
                          period:
                            enum:
                            - Day
                            - Week
                            - Month
                            type: string
                          periodStart:
                            format: date-time
                            type: string
                          periodEnd:
                            format: date-time
                            type: string
                          state:
                            enum:
                            - Available
                            - Low
                            - Spent
                            type: string
                            description: Low from 80% on.
                          hours:
                            description: The limit.
                            type: number
                          usedHours:
                            description: In this period, with what running jobs had used by `updatedAt`.
                            type: number
                          endedHours:
                            description: The part of usedHours that is final, since those attempts have ended.
                            type: number
                          deletedHours:
                            description: The part of endedHours whose Workloads are gone. A new leader adds the others to it.
                            type: number
                          warned:
                            type: boolean
                            description: The period's one warning has been given.
                          partial:
                            type: boolean
                            description: 'The history store has not answered yet, so jobs deleted before the limit was set are left

                              out.'
                        required:
                        - resource
                        - period
                        - periodStart
                        - periodEnd
                        - hours
                        type: object
                      type: array
                  required:
                  - updatedAt
                  - limits
                  type: object
                  description: What has been used of spec.budget.
                conditions:
                  items:
                    properties:
                      type:
                        type: string
                      status:
                        enum:
                        - 'True'
                        - 'False'
                        - Unknown
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        format: date-time
                        type: string
                    required:
                    - type
                    - status
                    - reason
                    - lastTransitionTime
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                  - type
                  x-kubernetes-list-type: map
              type: object
          required:
          - spec
          type: object
      subresources:
        status: {}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: localqueues.roadstead.io
  spec:
    group: roadstead.io
    scope: Namespaced
    names:
      kind: LocalQueue
      plural: localqueues
      singular: localqueue
      shortNames: []
      categories:
      - roadstead
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Global queue
        jsonPath: .spec['clusterQueue','globalQueue']
        type: string
        priority: 0
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
        priority: 0
      schema:
        openAPIV3Schema:
          description: Lets a namespace submit to a GlobalQueue. Jobs name it in their queue label.
          properties:
            metadata:
              type: object
            spec:
              properties:
                clusterQueue:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                  description: The GlobalQueue that this queue feeds, under Kueue's name for the field.
                globalQueue:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                  description: Another spelling of clusterQueue.
                stopPolicy:
                  enum:
                  - None
                  - Hold
                  - HoldAndDrain
                  type: string
                  description: As for a GlobalQueue, but for this queue's jobs alone.
                fairSharing:
                  properties:
                    weight:
                      description: 'Its recent usage is divided by this. 0 always comes last. It counts only if the

                        GlobalQueue''s admissionMode is UsageBasedAdmissionFairSharing.'
                      maxLength: 64
                      minimum: 0
                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                      default: '1'
                  type: object
                  description: Its weight among the LocalQueues of one GlobalQueue.
                maxPriority:
                  minimum: -2147483648
                  type: integer
                  description: 'A job whose class has a higher priority gets this one. Default: no limit.'
                  maximum: 2147483647
                maxGraceSeconds:
                  minimum: 0
                  type: integer
                  description: 'The longest terminationGracePeriodSeconds that a job may have, and so the longest that it

                    can keep a preemptor waiting. Default: 3600.'
                budget:
                  properties:
                    limits:
                      description: Once any of these is spent, new jobs that ask for its resource wait.
                      items:
                        properties:
                          resource:
                            description: One that the GlobalQueue covers, such as nvidia.com/gpu. All its flavors count alike.
                            maxLength: 317
                            minLength: 1
                            type: string
                          hours:
                            description: 'Resource-hours for each period: 8 GPUs for 3 hours are 24. For memory, write 500Gi.'
                            maxLength: 64
                            minimum: 0
                            pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          period:
                            enum:
                            - Day
                            - Week
                            - Month
                            type: string
                            description: A calendar period in UTC. A week begins on Monday.
                        required:
                        - resource
                        - hours
                        - period
                        type: object
                      maxItems: 16
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - resource
                      - period
                      x-kubernetes-list-type: map
                    whenSpent:
                      enum:
                      - Finish
                      - Stop
                      type: string
                      description: Finish lets running jobs go on. Stop evicts them, and they wait with their progress kept.
                      default: Finish
                  required:
                  - limits
                  type: object
                  description: Resource-hours that this queue's jobs may use in a day, a week or a month.
                runTime:
                  description: How long a job may run. Of a LocalQueue's and its GlobalQueue's, the stricter counts.
                  properties:
                    default:
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      x-kubernetes-validations:
                      - message: make it longer than 0, or leave it out for no limit
                        rule: self.matches('[1-9]')
                      description: 'For a job that declares no limit of its own. Default: the same as max.'
                    max:
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      description: 'A job that declares more is not admitted. Default: no limit.'
                      x-kubernetes-validations:
                      - message: make it longer than 0, or leave it out for no limit
                        rule: self.matches('[1-9]')
                  type: object
                notify:
                  items:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  maxItems: 8
                  type: array
                  description: Webhooks of the administrator's list that are told when its jobs start, fail and finish.
              type: object
              x-kubernetes-validations:
              - message: name the GlobalQueue in clusterQueue or in globalQueue, not both
                rule: has(self.clusterQueue) != has(self.globalQueue)
            apiVersion:
              type: string
            kind:
              type: string
            status:
              properties:
                fairSharing:
                  properties:
                    admissionFairSharingStatus:
                      properties:
                        consumedResources:
                          additionalProperties:
                            maxLength: 64
                            pattern: ^[0-9]+(\.[0-9]+)?$
                            type: string
                          description: A moving average of the quota that its jobs have held, as of lastUpdate.
                          type: object
                        heldResources:
                          additionalProperties:
                            maxLength: 64
                            pattern: ^[0-9]+(\.[0-9]+)?$
                            type: string
                          description: What they have held since then, and so what the average tends to.
                          type: object
                        lastUpdate:
                          description: When one of its jobs last took quota or gave it back.
                          format: date-time
                          type: string
                      required:
                      - consumedResources
                      - lastUpdate
                      type: object
                      description: '`roadstead get queues` shows what it comes to now.'
                  required:
                  - admissionFairSharingStatus
                  type: object
                  description: Its recent usage, if its GlobalQueue is ordered by that.
                budget:
                  properties:
                    updatedAt:
                      description: While jobs run, the figures are written once a minute.
                      format: date-time
                      type: string
                    limits:
                      items:
                        description: Hours are of cores, GiB or devices.
                        properties:
                          resource:
                            type: string
                          period:
                            enum:
                            - Day
                            - Week
                            - Month
                            type: string
                          periodStart:
                            format: date-time
                            type: string
                          periodEnd:
                            format: date-time
                            type: string
                          state:
                            enum:
                            - Available
                            - Low
                            - Spent
                            type: string
                            description: Low from 80% on.
                          hours:
                            description: The limit.
                            type: number
                          usedHours:
                            description: In this period, with what running jobs had used by `updatedAt`.
                            type: number
                          endedHours:
                            description: The part of usedHours that is final, since those attempts have ended.
                            type: number
                          deletedHours:
                            description: The part of endedHours whose Workloads are gone. A new leader adds the others to it.
                            type: number
                          warned:
                            type: boolean
                            description: The period's one warning has been given.
                          partial:
                            type: boolean
                            description: 'The history store has not answered yet, so jobs deleted before the limit was set are left

                              out.'
                        required:
                        - resource
                        - period
                        - periodStart
                        - periodEnd
                        - hours
                        type: object
                      type: array
                  required:
                  - updatedAt
                  - limits
                  type: object
                  description: What has been used of spec.budget.
                conditions:
                  items:
                    properties:
                      type:
                        type: string
                      status:
                        enum:
                        - 'True'
                        - 'False'
                        - Unknown
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        format: date-time
                        type: string
                    required:
                    - type
                    - status
                    - reason
                    - lastTransitionTime
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                  - type
                  x-kubernetes-list-type: map
              type: object
          required:
          - spec
          type: object
      subresources:
        status: {}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: resourceflavors.roadstead.io
  spec:
    group: roadstead.io
    scope: Cluster
    names:
      kind: ResourceFlavor
      plural: resourceflavors
      singular: resourceflavor
      shortNames: []
      categories:
      - roadstead
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Node labels
        jsonPath: .spec.nodeLabels
        type: string
        priority: 0
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
        priority: 0
      schema:
        openAPIV3Schema:
          description: A kind of node. A WorkerCluster's overrides can say how it is chosen there.
          properties:
            metadata:
              type: object
            spec:
              properties:
                nodeLabels:
                  additionalProperties:
                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    type: string
                  description: Added to the nodeSelector of pods that take this flavor.
                  maxProperties: 8
                  type: object
                nodeTaints:
                  description: Only pods that tolerate these may take this flavor.
                  items:
                    properties:
                      key:
                        type: string
                      value:
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      effect:
                        enum:
                        - NoSchedule
                        - PreferNoSchedule
                        - NoExecute
                        type: string
                    required:
                    - key
                    - effect
                    type: object
                  maxItems: 8
                  type: array
                tolerations:
                  description: Added to pods that take this flavor.
                  items:
                    properties:
                      key:
                        type: string
                      operator:
                        enum:
                        - Equal
                        - Exists
                        type: string
                      value:
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      effect:
                        enum:
                        - NoSchedule
                        - PreferNoSchedule
                        - NoExecute
                        - ''
                        type: string
                      tolerationSeconds:
                        type: integer
                    type: object
                  maxItems: 8
                  type: array
                nodeSize:
                  additionalProperties:
                    maxLength: 64
                    minimum: 0
                    pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  maxProperties: 16
                  type: object
                  description: 'What one node has for pods, such as nvidia.com/gpu: 8. It serves only to estimate how many

                    nodes a job needs. Default: one node for each pod.'
              type: object
              default: {}
            apiVersion:
              type: string
            kind:
              type: string
          required: []
          type: object
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: workloadpriorityclasses.roadstead.io
  spec:
    group: roadstead.io
    scope: Cluster
    names:
      kind: WorkloadPriorityClass
      plural: workloadpriorityclasses
      singular: workloadpriorityclass
      shortNames: []
      categories:
      - roadstead
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Value
        jsonPath: .value
        type: integer
        priority: 0
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
        priority: 0
      schema:
        openAPIV3Schema:
          description: A priority for queueing, named in a job's kueue.x-k8s.io/priority-class label.
          properties:
            metadata:
              type: object
            value:
              description: Higher goes first.
              minimum: -2147483648
              type: integer
              maximum: 2147483647
            description:
              type: string
            apiVersion:
              type: string
            kind:
              type: string
          required:
          - value
          type: object
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata:
    name: workloads.roadstead.io
  spec:
    group: roadstead.io
    scope: Namespaced
    names:
      kind: Workload
      plural: workloads
      singular: workload
      shortNames:
      - rwl
      categories:
      - roadstead
    versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
      - name: Job
        jsonPath: .spec.jobRef.name
        type: string
        priority: 0
      - name: Queue
        jsonPath: .spec.queueName
        type: string
        priority: 0
      - name: Phase
        jsonPath: .status.phase
        type: string
        priority: 0
      - name: Cluster
        jsonPath: .status.clusterName
        type: string
        priority: 0
      - name: Attempt
        jsonPath: .status.attempt
        type: integer
        priority: 0
      - name: Reason
        jsonPath: .status.reason
        type: string
        priority: 0
      - name: Ready
        jsonPath: .status.serving.readyReplicas
        type: integer
        priority: 0
      - name: Address
        jsonPath: .status.serving.address
        type: string
        priority: 0
      - name: Priority
        jsonPath: .spec.priority
        type: integer
        priority: 1
      - name: Kind
        jsonPath: .spec.jobRef.kind
        type: string
        priority: 1
      - name: Group
        jsonPath: .metadata.labels.roadstead\.io/group
        type: string
        priority: 1
      - name: User
        jsonPath: .spec.submittedBy
        type: string
        priority: 1
      - name: Submitted
        jsonPath: .spec.submittedAt
        type: string
        priority: 1
      - name: Order
        jsonPath: .spec.submitOrder
        type: integer
        priority: 1
      - name: Namespace
        jsonPath: .metadata.namespace
        type: string
        priority: 1
      - name: UID
        jsonPath: .metadata.uid
        type: string
        priority: 1
      - name: Message
        jsonPath: .status.message
        type: string
        priority: 1
      - name: Age
        jsonPath: .metadata.creationTimestamp
        type: date
        priority: 0
      schema:
        openAPIV3Schema:
          description: One job's queueing, race and result. Deleting it cancels the job.
          properties:
            metadata:
              type: object
            spec:
              description: Derived from the job, except for `active` and `priority`.
              properties:
                jobRef:
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    uid:
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  - uid
                  type: object
                  x-kubernetes-validations:
                  - message: jobRef is immutable
                    rule: self == oldSelf
                queueName:
                  description: The LocalQueue.
                  type: string
                  default: ''
                priority:
                  description: May be edited. It follows `classPriority` whenever that changes.
                  type: integer
                  default: 0
                classPriority:
                  type: integer
                  description: That of the job's priority class, when the class was last seen.
                submittedAt:
                  format: date-time
                  type: string
                submittedBy:
                  maxLength: 320
                  type: string
                  description: The user who created the job, if that is known. It never changes.
                submitOrder:
                  description: Orders jobs that were submitted within one second.
                  type: integer
                  default: 0
                podSets:
                  items:
                    description: Identical pods.
                    properties:
                      name:
                        type: string
                      count:
                        minimum: 0
                        type: integer
                      minCount:
                        minimum: 1
                        type: integer
                        description: It may be admitted with this few.
                      surge:
                        minimum: 1
                        type: integer
                        description: How many more a service has during a rollout.
                      requests:
                        additionalProperties:
                          maxLength: 64
                          minimum: 0
                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                          x-kubernetes-int-or-string: true
                        description: The effective requests of one pod.
                        type: object
                      placement:
                        description: The pods' own nodeSelector, node affinity and tolerations.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - name
                    - count
                    type: object
                  maxItems: 32
                  type: array
                jobDigest:
                  description: Changes when the job's pods do.
                  type: string
                  default: ''
                runtime:
                  type: string
                  description: The spec of the runtime that defines its pods, as JSON. It is kept once the job starts.
                clusters:
                  items:
                    type: string
                  type: array
                  description: Narrows the race.
                clusterSelector:
                  type: string
                  description: It races only on clusters whose labels match this, which is in kubectl's syntax.
                preferredClusterSelector:
                  type: string
                  description: Clusters whose labels match this get the queue's dispatch.preferredHeadStart.
                writableClaims:
                  items:
                    type: string
                  type: array
                  description: The PersistentVolumeClaims that its pods can write to, and that outlive its copy.
                movable:
                  type: boolean
                  description: A later attempt may run in another cluster than the one whose claims it has written to.
                preferredFlavors:
                  items:
                    type: string
                  maxItems: 64
                  type: array
                  description: These are tried first, in this order, and then the queue's other flavors.
                excludeSpot:
                  type: boolean
                  description: It takes no flavor of spot nodes, and its pods keep off such nodes.
                failover:
                  enum:
                  - Restart
                  - Lease
                  - Wait
                  type: string
                  description: The job's own choice, in place of its queue's.
                companions:
                  items:
                    type: string
                  type: array
                  description: The Services, ConfigMaps and Secrets that travel with it.
                companionFingerprints:
                  additionalProperties:
                    type: string
                  type: object
                  description: Of their contents when the job was submitted. It starts with no other.
                notify:
                  items:
                    type: string
                  type: array
                  description: The webhooks that the job names. They are told even of its deletion.
                graceSeconds:
                  description: The longest that a pod may take to stop.
                  type: integer
                  default: 30
                size:
                  properties:
                    parallelism:
                      type: integer
                    completions:
                      type: integer
                  required:
                  - parallelism
                  type: object
                  description: Of a job that is elastic or may be admitted in part.
                elastic:
                  type: boolean
                serving:
                  description: What is particular to a service, which never finishes and is changed while it runs.
                  properties:
                    stateless:
                      description: Two copies of it do no harm.
                      type: boolean
                    templateDigest:
                      description: Changes with whatever makes its controller replace its pods.
                      type: string
                    replicas:
                      minimum: 0
                      type: integer
                      description: Unset for a kind that no one number scales, whose `jobDigest` covers its counts.
                  required:
                  - stateless
                  - templateDigest
                  type: object
                completionsEqualParallelism:
                  type: boolean
                  description: Admitted in part, it also has fewer completions.
                maximumExecutionTimeSeconds:
                  minimum: 1
                  type: integer
                  description: Having run for this long over all its attempts, the job is held.
                activeDeadlineSeconds:
                  minimum: 1
                  type: integer
                  description: The longest that the job's own activeDeadlineSeconds lets it run.
                active:
                  description: False stops the job and keeps it out of the queue.
                  type: boolean
                  default: true
              required:
              - jobRef
              - submittedAt
              type: object
              x-kubernetes-validations:
              - message: submittedBy is immutable
                rule: 'has(self.submittedBy) ? has(oldSelf.submittedBy) && self.submittedBy == oldSelf.submittedBy : !has(oldSelf.submittedBy)'
            apiVersion:
              type: string
            kind:
              type: string
            status:
              properties:
                clusters:
                  type: array
                  items:
                    type: object
                    description: One cluster's part in the job's races.
                    x-kubernetes-preserve-unknown-fields: true
                phase:
                  enum:
                  - Pending
                  - Racing
                  - Admitted
                  - Running
                  - Evicting
                  - Held
                  - Succeeded
                  - Failed
                  type: string
                reason:
                  type: string
                message:
                  type: string
                clusterName:
                  type: string
                  description: The winner.
                attempt:
                  type: integer
                admission:
                  type: object
                  description: The quota that the job holds.
                  x-kubernetes-preserve-unknown-fields: true
                alternatives:
                  items:
                    description: Further flavors that a race has asked for, since every cluster was out of the earlier.
                    properties:
                      clusters:
                        description: Each cluster's answer for these flavors.
                        items:
                          description: One cluster's part in the job's races.
                          properties:
                            name:
                              type: string
                            state:
                              enum:
                              - NotAsked
                              - Requested
                              - Provisioning
                              - OutOfStock
                              - NoAutoscaler
                              - NoWorker
                              - Unreachable
                              - SatOut
                              - Retrying
                              - Failed
                              - Provisioned
                              - Won
                              - Serving
                              - Lost
                              - Withdrawn
                              - Stranded
                              type: string
                            reason:
                              type: string
                              description: A stable code, where the state does not say it all.
                            message:
                              type: string
                            troubledSince:
                              format: date-time
                              type: string
                              description: Since when the winner's pods have been held up for that reason.
                            order:
                              enum:
                              - Provision
                              - Prepare
                              - Start
                              - Watch
                              - Withdraw
                              type: string
                              description: The last order recorded for the cluster; unset once it was confirmed clean.
                            orderedAt:
                              format: date-time
                              type: string
                            revision:
                              description: Rises with every order. Only a report of this revision counts.
                              type: integer
                            attempt:
                              type: integer
                            serial:
                              description: Rises with every request on this cluster, so that no name is used twice.
                              type: integer
                            podSets:
                              type: integer
                            firstIndex:
                              type: integer
                              description: The number in the name of its first pod set's template, if that is not 0.
                            alternative:
                              type: integer
                              description: Its copy is for this one of `status.alternatives`, counted from 0.
                            capacityProvider:
                              enum:
                              - ProvisioningRequests
                              - Placeholders
                              - FreeRoom
                              type: string
                              description: How it was asked for room, unless that was by ProvisioningRequests.
                            byFreeRoom:
                              type: boolean
                              description: Release 0.1.0 wrote this for the provider FreeRoom.
                            overridesDigest:
                              type: string
                              description: Of the cluster's overrides for this job, when it was asked. One serial has no others.
                            overrides:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              description: Those that an elastic job or a service started with, which its further pods have too.
                            renewals:
                              additionalProperties:
                                type: integer
                              type: object
                              description: How often each request of this serial was renewed, by the pod set that leads it.
                            overdue:
                              type: boolean
                              description: A request of this serial has gone unanswered for long.
                            companions:
                              items:
                                type: string
                              type: array
                            growths:
                              type: integer
                              description: Rises with every pod set of a request for more pods, so that no name is used twice.
                            failures:
                              description: Requests that failed in this attempt.
                              type: integer
                            retryAt:
                              format: date-time
                              type: string
                            preparedSerial:
                              type: integer
                              description: The last serial that was ordered or allowed to prepare a copy.
                            choice:
                              properties:
                                reason:
                                  description: A stable code.
                                  type: string
                                message:
                                  description: The same in plain words, with the remedy where there is one.
                                  type: string
                              required:
                              - reason
                              type: object
                              description: Why the strategy has asked it in this attempt, or has not. AllAtOnce makes no choice.
                            askAt:
                              format: date-time
                              type: string
                              description: When the strategy means to ask it.
                            firstAskedAt:
                              format: date-time
                              type: string
                              description: When the strategy did.
                            warmBy:
                              format: date-time
                              type: string
                              description: By when it should deliver, if it had idle nodes for the job.
                            copyUID:
                              type: string
                              description: The committed copy. No other is ever started.
                            copyStartedAt:
                              format: date-time
                              type: string
                              description: By its cluster's clock, against which its end is measured.
                            copyIsOver:
                              type: boolean
                              description: Nothing more that it reports counts, so it may go.
                            stopOverdue:
                              type: boolean
                              description: Its controller has not stopped it, so it goes with the progress that is on record.
                            disruptedPods:
                              items:
                                type: string
                              type: array
                              description: The UIDs of its pods that the cluster has stopped.
                            disruption:
                              properties:
                                reason:
                                  description: A stable code.
                                  type: string
                                message:
                                  description: The same in plain words, with the remedy where there is one.
                                  type: string
                              required:
                              - reason
                              type: object
                              description: The last of those.
                            disruptedAt:
                              format: date-time
                              type: string
                              description: When that was, until the job has got over it.
                            lease:
                              properties:
                                expiresAt:
                                  description: The latest moment that the copy's deadline may name.
                                  format: date-time
                                  type: string
                                confirmed:
                                  description: Whether the copy's start time is known. Until then the expiry is not.
                                  type: boolean
                              required:
                              - expiresAt
                              type: object
                            mayBeRunning:
                              type: boolean
                              description: Set on a stranded copy that nothing is known to have stopped.
                            writtenOff:
                              description: The quota that a stranded copy takes back if its cluster returns in time.
                              properties:
                                globalQueue:
                                  type: string
                                jobDigest:
                                  type: string
                                podSetAssignments:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      count:
                                        type: integer
                                      flavors:
                                        additionalProperties:
                                          type: string
                                        description: The flavor of each resource.
                                        type: object
                                      resourceUsage:
                                        additionalProperties:
                                          maxLength: 64
                                          minimum: 0
                                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      nodeLabels:
                                        additionalProperties:
                                          type: string
                                        description: What those flavors add to the pods' nodeSelector.
                                        type: object
                                      nodeLabelKeys:
                                        additionalProperties:
                                          items:
                                            type: string
                                          type: array
                                        type: object
                                        description: Which of those labels each flavor has, if there are several flavors.
                                      tolerations:
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      podsPerNode:
                                        type: integer
                                        description: By the flavors' nodeSize, where that is more than one.
                                    required:
                                    - name
                                    - count
                                    type: object
                                  type: array
                                size:
                                  properties:
                                    parallelism:
                                      type: integer
                                    completions:
                                      type: integer
                                  required:
                                  - parallelism
                                  type: object
                                  description: What the copy is to have, if that need not be what the job has.
                                resizes:
                                  type: integer
                                  description: Rises whenever the running copy is changed. A copy never goes back to an earlier number.
                                serving:
                                  description: What a service's copy is to have. Its quota also covers the pods that it still has.
                                  properties:
                                    templateDigest:
                                      type: string
                                    replicas:
                                      type: integer
                                    podSets:
                                      description: Without their placement.
                                      items:
                                        description: Identical pods.
                                        properties:
                                          name:
                                            type: string
                                          count:
                                            minimum: 0
                                            type: integer
                                          minCount:
                                            minimum: 1
                                            type: integer
                                            description: It may be admitted with this few.
                                          surge:
                                            minimum: 1
                                            type: integer
                                            description: How many more a service has during a rollout.
                                          requests:
                                            additionalProperties:
                                              maxLength: 64
                                              minimum: 0
                                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                              x-kubernetes-int-or-string: true
                                            description: The effective requests of one pod.
                                            type: object
                                          placement:
                                            description: The pods' own nodeSelector, node affinity and tolerations.
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                        - count
                                        type: object
                                      type: array
                                    undelivered:
                                      type: boolean
                                      description: The copy has yet to be seen with the manifest of this `jobDigest`.
                                    rolling:
                                      type: boolean
                                      description: Pods of an earlier template may exist, and so may the surge.
                                    unproven:
                                      type: boolean
                                      description: A rollout has brought this template, and no replica is known to be ready with it.
                                  required:
                                  - templateDigest
                                  - podSets
                                  type: object
                              required:
                              - globalQueue
                              - jobDigest
                              - podSetAssignments
                              type: object
                            served:
                              type: boolean
                              description: Set on a service's copy that was running when it was stranded. Its return is no start.
                            predecessor:
                              description: The quota of a service's other copy, which serves here during a move or is being stopped.
                              properties:
                                globalQueue:
                                  type: string
                                jobDigest:
                                  type: string
                                podSetAssignments:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      count:
                                        type: integer
                                      flavors:
                                        additionalProperties:
                                          type: string
                                        description: The flavor of each resource.
                                        type: object
                                      resourceUsage:
                                        additionalProperties:
                                          maxLength: 64
                                          minimum: 0
                                          pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                          x-kubernetes-int-or-string: true
                                        type: object
                                      nodeLabels:
                                        additionalProperties:
                                          type: string
                                        description: What those flavors add to the pods' nodeSelector.
                                        type: object
                                      nodeLabelKeys:
                                        additionalProperties:
                                          items:
                                            type: string
                                          type: array
                                        type: object
                                        description: Which of those labels each flavor has, if there are several flavors.
                                      tolerations:
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      podsPerNode:
                                        type: integer
                                        description: By the flavors' nodeSize, where that is more than one.
                                    required:
                                    - name
                                    - count
                                    type: object
                                  type: array
                                size:
                                  properties:
                                    parallelism:
                                      type: integer
                                    completions:
                                      type: integer
                                  required:
                                  - parallelism
                                  type: object
                                  description: What the copy is to have, if that need not be what the job has.
                                resizes:
                                  type: integer
                                  description: Rises whenever the running copy is changed. A copy never goes back to an earlier number.
                                serving:
                                  description: What a service's copy is to have. Its quota also covers the pods that it still has.
                                  properties:
                                    templateDigest:
                                      type: string
                                    replicas:
                                      type: integer
                                    podSets:
                                      description: Without their placement.
                                      items:
                                        description: Identical pods.
                                        properties:
                                          name:
                                            type: string
                                          count:
                                            minimum: 0
                                            type: integer
                                          minCount:
                                            minimum: 1
                                            type: integer
                                            description: It may be admitted with this few.
                                          surge:
                                            minimum: 1
                                            type: integer
                                            description: How many more a service has during a rollout.
                                          requests:
                                            additionalProperties:
                                              maxLength: 64
                                              minimum: 0
                                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                              x-kubernetes-int-or-string: true
                                            description: The effective requests of one pod.
                                            type: object
                                          placement:
                                            description: The pods' own nodeSelector, node affinity and tolerations.
                                            type: object
                                            x-kubernetes-preserve-unknown-fields: true
                                        required:
                                        - name
                                        - count
                                        type: object
                                      type: array
                                    undelivered:
                                      type: boolean
                                      description: The copy has yet to be seen with the manifest of this `jobDigest`.
                                    rolling:
                                      type: boolean
                                      description: Pods of an earlier template may exist, and so may the surge.
                                    unproven:
                                      type: boolean
                                      description: A rollout has brought this template, and no replica is known to be ready with it.
                                  required:
                                  - templateDigest
                                  - podSets
                                  type: object
                              required:
                              - globalQueue
                              - jobDigest
                              - podSetAssignments
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      podSetAssignments:
                        description: The quota that it holds while the race lasts. If it wins, this becomes the admission's.
                        items:
                          properties:
                            name:
                              type: string
                            count:
                              type: integer
                            flavors:
                              additionalProperties:
                                type: string
                              description: The flavor of each resource.
                              type: object
                            resourceUsage:
                              additionalProperties:
                                maxLength: 64
                                minimum: 0
                                pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                x-kubernetes-int-or-string: true
                              type: object
                            nodeLabels:
                              additionalProperties:
                                type: string
                              description: What those flavors add to the pods' nodeSelector.
                              type: object
                            nodeLabelKeys:
                              additionalProperties:
                                items:
                                  type: string
                                type: array
                              type: object
                              description: Which of those labels each flavor has, if there are several flavors.
                            tolerations:
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              type: array
                            podsPerNode:
                              type: integer
                              description: By the flavors' nodeSize, where that is more than one.
                          required:
                          - name
                          - count
                          type: object
                        type: array
                      racedAt:
                        description: When it took that quota.
                        format: date-time
                        type: string
                      givenUp:
                        type: boolean
                        description: It holds no quota, since another job needed it.
                    required:
                    - podSetAssignments
                    - racedAt
                    type: object
                  maxItems: 7
                  type: array
                  description: The further flavors of the last race, in the order in which they joined it.
                dispatch:
                  type: object
                  description: The queue's settings when the last attempt began.
                  x-kubernetes-preserve-unknown-fields: true
                runTime:
                  description: The stricter of its two queues' limits when the last attempt began.
                  properties:
                    default:
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      x-kubernetes-validations:
                      - message: make it longer than 0, or leave it out for no limit
                        rule: self.matches('[1-9]')
                      description: 'For a job that declares no limit of its own. Default: the same as max.'
                    max:
                      pattern: ^(0|(([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)){1,5})$
                      type: string
                      description: 'A job that declares more is not admitted. Default: no limit.'
                      x-kubernetes-validations:
                      - message: make it longer than 0, or leave it out for no limit
                        rule: self.matches('[1-9]')
                  type: object
                racedAt:
                  format: date-time
                  type: string
                  description: When the last attempt began.
                startedAt:
                  format: date-time
                  type: string
                  description: When the running copy was committed. A service that moves keeps the first copy's.
                accumulatedPastExecutionTimeSeconds:
                  type: integer
                progress:
                  description: What the next attempt goes on from.
                  properties:
                    succeeded:
                      minimum: 0
                      type: integer
                      maximum: 2147483647
                    failed:
                      minimum: 0
                      type: integer
                      maximum: 2147483647
                    restarts:
                      minimum: 0
                      type: integer
                      maximum: 2147483647
                    completedIndexes:
                      maxLength: 400000
                      pattern: ^([0-9]{1,10}(-[0-9]{1,10})?(,[0-9]{1,10}(-[0-9]{1,10})?)*)?$
                      type: string
                    failedIndexes:
                      maxLength: 400000
                      pattern: ^([0-9]{1,10}(-[0-9]{1,10})?(,[0-9]{1,10}(-[0-9]{1,10})?)*)?$
                      type: string
                    children:
                      additionalProperties:
                        description: Of one Job of a JobSet, one task of a Volcano Job, or one pod of a group.
                        properties:
                          succeeded:
                            minimum: 0
                            type: integer
                            maximum: 2147483647
                          failed:
                            minimum: 0
                            type: integer
                            maximum: 2147483647
                          restarts:
                            minimum: 0
                            type: integer
                            maximum: 2147483647
                          completedIndexes:
                            maxLength: 400000
                            pattern: ^([0-9]{1,10}(-[0-9]{1,10})?(,[0-9]{1,10}(-[0-9]{1,10})?)*)?$
                            type: string
                          failedIndexes:
                            maxLength: 400000
                            pattern: ^([0-9]{1,10}(-[0-9]{1,10})?(,[0-9]{1,10}(-[0-9]{1,10})?)*)?$
                            type: string
                          startedAfter:
                            description: The whole job's active seconds when this child first started.
                            minimum: 0
                            type: integer
                            maximum: 2147483647
                        type: object
                      maxProperties: 1000
                      type: object
                    shards:
                      description: The completions of a job that divides its work by the size that it is admitted with.
                      minimum: 0
                      type: integer
                      maximum: 2147483647
                    generation:
                      description: Rises when the job itself starts all of its children afresh.
                      minimum: 0
                      type: integer
                      maximum: 2147483647
                    activeSeconds:
                      description: Counted by the dispatcher, since a lost cluster cannot tell.
                      minimum: 0
                      type: integer
                      maximum: 2147483647
                  type: object
                writtenClaims:
                  description: Later attempts run in that cluster alone, unless the job is movable.
                  properties:
                    names:
                      items:
                        type: string
                      type: array
                    clusterName:
                      type: string
                    clusterUID:
                      description: Another cluster that is registered under that name does not have them.
                      type: string
                    attempt:
                      description: The first that started there.
                      type: integer
                  required:
                  - names
                  - clusterName
                  - clusterUID
                  - attempt
                  type: object
                waitingForClusterSince:
                  format: date-time
                  type: string
                  description: When contact ended with a lost cluster that the job cannot leave by itself.
                unplaced:
                  items:
                    type: string
                  type: array
                  description: Clusters that won and then could not start its pods, the latest last.
                preemption:
                  description: Quota that is this job's as soon as its victims have stopped.
                  properties:
                    globalQueue:
                      type: string
                    podSetAssignments:
                      items:
                        properties:
                          name:
                            type: string
                          count:
                            type: integer
                          flavors:
                            additionalProperties:
                              type: string
                            description: The flavor of each resource.
                            type: object
                          resourceUsage:
                            additionalProperties:
                              maxLength: 64
                              minimum: 0
                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            type: object
                          nodeLabels:
                            additionalProperties:
                              type: string
                            description: What those flavors add to the pods' nodeSelector.
                            type: object
                          nodeLabelKeys:
                            additionalProperties:
                              items:
                                type: string
                              type: array
                            type: object
                            description: Which of those labels each flavor has, if there are several flavors.
                          tolerations:
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          podsPerNode:
                            type: integer
                            description: By the flavors' nodeSize, where that is more than one.
                        required:
                        - name
                        - count
                        type: object
                      type: array
                    victims:
                      items:
                        properties:
                          uid:
                            description: Its Workload's.
                            type: string
                          attempt:
                            type: integer
                          job:
                            description: Its namespace and name; empty if that is another namespace.
                            type: string
                          reason:
                            enum:
                            - InClusterQueue
                            - InCohortReclamation
                            - InCohortFairSharing
                            - InCohortReclaimWhileBorrowing
                            type: string
                        required:
                        - uid
                        - attempt
                        - job
                        - reason
                        type: object
                      type: array
                  required:
                  - globalQueue
                  - podSetAssignments
                  - victims
                  type: object
                growth:
                  description: The way to more pods, for a running elastic job or service.
                  properties:
                    stage:
                      enum:
                      - Waiting
                      - Provisioning
                      - Starting
                      type: string
                    fromSize:
                      properties:
                        parallelism:
                          type: integer
                        completions:
                          type: integer
                      required:
                      - parallelism
                      type: object
                    toSize:
                      properties:
                        parallelism:
                          type: integer
                        completions:
                          type: integer
                      required:
                      - parallelism
                      type: object
                    pods:
                      description: How many more. 0 while quota that the job no longer needs has yet to be returned.
                      type: integer
                    deadline:
                      format: date-time
                      type: string
                      description: For this stage; while waiting, the end of the pause after a failure.
                    failures:
                      type: integer
                    lastFailure:
                      type: string
                    requested:
                      description: Its request is known to have existed.
                      type: boolean
                    target:
                      description: A service's admission once there is room for it.
                      properties:
                        globalQueue:
                          type: string
                        jobDigest:
                          type: string
                        podSetAssignments:
                          items:
                            properties:
                              name:
                                type: string
                              count:
                                type: integer
                              flavors:
                                additionalProperties:
                                  type: string
                                description: The flavor of each resource.
                                type: object
                              resourceUsage:
                                additionalProperties:
                                  maxLength: 64
                                  minimum: 0
                                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                  x-kubernetes-int-or-string: true
                                type: object
                              nodeLabels:
                                additionalProperties:
                                  type: string
                                description: What those flavors add to the pods' nodeSelector.
                                type: object
                              nodeLabelKeys:
                                additionalProperties:
                                  items:
                                    type: string
                                  type: array
                                type: object
                                description: Which of those labels each flavor has, if there are several flavors.
                              tolerations:
                                items:
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              podsPerNode:
                                type: integer
                                description: By the flavors' nodeSize, where that is more than one.
                            required:
                            - name
                            - count
                            type: object
                          type: array
                        size:
                          properties:
                            parallelism:
                              type: integer
                            completions:
                              type: integer
                          required:
                          - parallelism
                          type: object
                          description: What the copy is to have, if that need not be what the job has.
                        resizes:
                          type: integer
                          description: Rises whenever the running copy is changed. A copy never goes back to an earlier number.
                        serving:
                          description: What a service's copy is to have. Its quota also covers the pods that it still has.
                          properties:
                            templateDigest:
                              type: string
                            replicas:
                              type: integer
                            podSets:
                              description: Without their placement.
                              items:
                                description: Identical pods.
                                properties:
                                  name:
                                    type: string
                                  count:
                                    minimum: 0
                                    type: integer
                                  minCount:
                                    minimum: 1
                                    type: integer
                                    description: It may be admitted with this few.
                                  surge:
                                    minimum: 1
                                    type: integer
                                    description: How many more a service has during a rollout.
                                  requests:
                                    additionalProperties:
                                      maxLength: 64
                                      minimum: 0
                                      pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                                      x-kubernetes-int-or-string: true
                                    description: The effective requests of one pod.
                                    type: object
                                  placement:
                                    description: The pods' own nodeSelector, node affinity and tolerations.
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                required:
                                - name
                                - count
                                type: object
                              type: array
                            undelivered:
                              type: boolean
                              description: The copy has yet to be seen with the manifest of this `jobDigest`.
                            rolling:
                              type: boolean
                              description: Pods of an earlier template may exist, and so may the surge.
                            unproven:
                              type: boolean
                              description: A rollout has brought this template, and no replica is known to be ready with it.
                          required:
                          - templateDigest
                          - podSets
                          type: object
                      required:
                      - globalQueue
                      - jobDigest
                      - podSetAssignments
                      type: object
                    before:
                      items:
                        properties:
                          name:
                            type: string
                          count:
                            type: integer
                          flavors:
                            additionalProperties:
                              type: string
                            description: The flavor of each resource.
                            type: object
                          resourceUsage:
                            additionalProperties:
                              maxLength: 64
                              minimum: 0
                              pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-int-or-string: true
                            type: object
                          nodeLabels:
                            additionalProperties:
                              type: string
                            description: What those flavors add to the pods' nodeSelector.
                            type: object
                          nodeLabelKeys:
                            additionalProperties:
                              items:
                                type: string
                              type: array
                            type: object
                            description: Which of those labels each flavor has, if there are several flavors.
                          tolerations:
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          podsPerNode:
                            type: integer
                            description: By the flavors' nodeSize, where that is more than one.
                        required:
                        - name
                        - count
                        type: object
                      type: array
                      description: While that room is provisioned, the quota that the service goes back to if it fails.
                  required:
                  - fromSize
                  - toSize
                  type: object
                serving:
                  description: The copy of a service that users reach. During a move, that is still the earlier one.
                  properties:
                    clusterName:
                      type: string
                    replicas:
                      type: integer
                    readyReplicas:
                      description: 0 while the cluster is out of contact.
                      type: integer
                    rolledOut:
                      type: integer
                      description: The admission's `resizes` that all its replicas have. Unset during a rollout.
                    address:
                      type: string
                      description: A URL, or a host and port.
                    companionProblem:
                      type: string
                      description: Why its companions there are not as they are on the manager. A new template waits.
                  required:
                  - clusterName
                  - replicas
                  - readyReplicas
                  type: object
                move:
                  description: A stateless service's way from a draining cluster to another.
                  properties:
                    failures:
                      type: integer
                    lastFailure:
                      type: string
                    retryAt:
                      format: date-time
                      type: string
                      description: The end of the pause after a successor that failed.
                  type: object
                flavorsOutOfStock:
                  items:
                    type: string
                  type: array
                  description: The choices of flavors that no cluster could provide, the latest last.
                podsReadyDeadline:
                  format: date-time
                  type: string
                podsDone:
                  type: integer
                  description: When that deadline was set. If more are done by then, it is put off.
                failedStarts:
                  type: integer
                podsEvicted:
                  type: integer
                  description: How many attempts an evicted or deleted pod has ended, since the job was last released.
                lastEviction:
                  properties:
                    reason:
                      description: A stable code.
                      type: string
                    message:
                      description: The same in plain words, with the remedy where there is one.
                      type: string
                  required:
                  - reason
                  type: object
                  description: Why the last attempt ended.
                evictedAt:
                  format: date-time
                  type: string
                preemptedBy:
                  properties:
                    job:
                      description: Its namespace and name; empty if that is another namespace.
                      type: string
                    globalQueue:
                      type: string
                    reason:
                      enum:
                      - InClusterQueue
                      - InCohortReclamation
                      - InCohortFairSharing
                      - InCohortReclaimWhileBorrowing
                      type: string
                  required:
                  - job
                  - globalQueue
                  - reason
                  type: object
                  description: Who ended the last attempt, if another job did.
                requeueAt:
                  format: date-time
                  type: string
                  description: When the job rejoins the queue; from then on its age counts from here.
                startEstimate:
                  description: When it will start, while it waits for quota or for nodes.
                  properties:
                    estimatedAt:
                      format: date-time
                      type: string
                    median:
                      format: date-time
                      type: string
                      description: It is as likely to have quota and nodes before this as after.
                    p90:
                      format: date-time
                      type: string
                      description: Nine times in ten it has them by this. Once that has passed, the estimate is void.
                    unknown:
                      type: string
                      description: 'Why there are no times: NoHistory, BehindJobsWithoutEnd, TooManyAhead, OutOfStock or

                        NotAdmissible.'
                    jobsAhead:
                      type: integer
                      description: How many waited before it in its GlobalQueue.
                    ahead:
                      items:
                        type: string
                      type: array
                      description: Those of the first five that are in its own namespace, by namespace and name.
                    overtakenBy:
                      type: integer
                      description: At least so many later jobs of its GlobalQueue got quota first. Unset under Backfill.
                    overtakenByBorrowers:
                      type: integer
                      description: The same for later jobs of its cohort's other queues that borrowed.
                    holdsBackfillReservation:
                      type: boolean
                      description: Later jobs go first only if they are not expected to delay it.
                    wouldDelay:
                      type: string
                      description: It fits, but would delay this job's backfill reservation. Empty for another namespace's.
                    mustEndBy:
                      format: date-time
                      type: string
                      description: 'To pass that job, its limit must end by this: the reservation''s time, less its queue''s

                        provisioning timeout and its own grace period.'
                  required:
                  - estimatedAt
                  type: object
                result:
                  properties:
                    succeeded:
                      type: boolean
                    finishedAt:
                      format: date-time
                      type: string
                    jobStatus:
                      description: The copy's last status.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - succeeded
                  - finishedAt
                  type: object
                steps:
                  items:
                    type: string
                  type: array
                  description: 'What `roadstead trace` draws: act|attempt|cluster|serial|start|end|outcome|reason.'
                idleNodes:
                  items:
                    type: string
                  type: array
                  description: 'What `roadstead cost` adds up: move|cluster|flavor|queue|nodes|at|idle from|gone at|price.'
                usage:
                  items:
                    type: string
                  type: array
                  description: 'What `roadstead usage` adds up:

                    attempt|cluster|GlobalQueue|LocalQueue|flavor|resource|amount|start|end|hourly cost|currency.'
                conditions:
                  items:
                    properties:
                      type:
                        type: string
                      status:
                        enum:
                        - 'True'
                        - 'False'
                        - Unknown
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        format: date-time
                        type: string
                    required:
                    - type
                    - status
                    - reason
                    - lastTransitionTime
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                  - type
                  x-kubernetes-list-type: map
              type: object
              x-kubernetes-map-type: atomic
          required:
          - spec
          type: object
      subresources:
        status: {}
      selectableFields:
      - jsonPath: .status.attempt
      - jsonPath: .status.phase
