# Written by deploy/helm/generate.py. Do not edit.
objects:
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: roadstead-own-queue-label
  spec:
    matchConstraints:
      resourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - '*'
        resources:
        - '*'
      excludeResourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - roadstead.io
        - apiextensions.k8s.io
        - authorization.k8s.io
        - autoscaling
        - autoscaling.x-k8s.io
        - cert-manager.io
        - cilium.io
        - coordination.k8s.io
        - discovery.k8s.io
        - events.k8s.io
        - gateway.networking.k8s.io
        - kueue.x-k8s.io
        - monitoring.coreos.com
        - networking.k8s.io
        - node.k8s.io
        - policy
        - rbac.authorization.k8s.io
        - resource.k8s.io
        - scheduling.k8s.io
        - scheduling.run.ai
        - scheduling.volcano.sh
        - scheduling.x-k8s.io
        - secrets-store.csi.x-k8s.io
        - snapshot.storage.k8s.io
        - storage.k8s.io
        resources:
        - '*'
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - apps
        resources:
        - controllerrevisions
    matchConditions:
    - name: may-make-pods
      expression: request.resource.group != '' || request.kind.kind in ['Pod', 'ReplicationController']
    - name: would-run-here
      expression: '[object].exists(o, o != null && (o.?metadata.?labels[?''roadstead.io/queue''].hasValue() || o.?spec.?template.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?jobTemplate.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?k].hasValue()) &&
        (o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?leaderWorkerTemplate.?leaderTemplate.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?leaderWorkerTemplate.?workerTemplate.?spec.?schedulingGates.orValue([]).exists(g,
        g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue()))) && !(request.resource.resource + ''.'' + request.resource.group == ''pods.'' ? (o.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'')) : request.resource.resource + ''.'' + request.resource.group == ''cronjobs.batch'' ? ([''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?metadata.?labels[?k].hasValue())) : request.resource.resource + ''.'' + request.resource.group == ''jobs.batch'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher''
        || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jobsets.jobset.x-k8s.io'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''pytorchjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''tfjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''xgboostjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jaxjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''mpijobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource
        + ''.'' + request.resource.group == ''trainjobs.trainer.kubeflow.org'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayjobs.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayclusters.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''sparkapplications.sparkoperator.k8s.io'' ? (o.?spec.?suspend.orValue(false) == true) : ((o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || request.resource.group.contains(''.'')
        && (o.?metadata.?annotations[?''roadstead.io/managed-by''].hasValue() || o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?runPolicy.?managedBy.orValue('''') == ''roadstead.io/dispatcher''))))'
    validations:
    - expression: '[oldObject].exists(o, o != null && (o.?metadata.?labels[?''roadstead.io/queue''].hasValue() || o.?spec.?template.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?jobTemplate.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?k].hasValue())
        && (o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?leaderWorkerTemplate.?leaderTemplate.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?''roadstead.io/queue''].hasValue() && !(o.?spec.?leaderWorkerTemplate.?workerTemplate.?spec.?schedulingGates.orValue([]).exists(g,
        g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue()))) && !(request.resource.resource + ''.'' + request.resource.group == ''pods.'' ? (o.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'')) : request.resource.resource + ''.'' + request.resource.group == ''cronjobs.batch'' ? ([''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?metadata.?labels[?k].hasValue())) : request.resource.resource + ''.'' + request.resource.group == ''jobs.batch'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher''
        || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jobsets.jobset.x-k8s.io'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''pytorchjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''tfjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''xgboostjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jaxjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''mpijobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource
        + ''.'' + request.resource.group == ''trainjobs.trainer.kubeflow.org'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayjobs.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayclusters.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''sparkapplications.sparkoperator.k8s.io'' ? (o.?spec.?suspend.orValue(false) == true) : ((o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || request.resource.group.contains(''.'')
        && (o.?metadata.?annotations[?''roadstead.io/managed-by''].hasValue() || o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?runPolicy.?managedBy.orValue('''') == ''roadstead.io/dispatcher''))))'
      reason: Forbidden
      messageExpression: '''It has the label roadstead.io/queue, but would run on the manager, outside the queue. '' + (oldObject != null && request.resource.group in ['''', ''apps''] && [oldObject].all(o, (request.resource.resource == ''pods'' ? optional.of(o) : o.?spec.?template).?metadata.?annotations[?''roadstead.io/managed-by''].hasValue() && (request.resource.resource == ''pods'' ? optional.of(o) : o.?spec.?template).?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'')) ? ''Roadstead runs this service on a worker cluster, and the scheduling gate roadstead.io/admission and the annotation roadstead.io/managed-by keep its pods from running here too. Leave both in place, as `roadstead submit` and `kubectl apply` do.'' : request.resource.resource + ''.'' + request.resource.group == ''pods.'' ? (has(object.metadata.ownerReferences) && oldObject == null ? ''Give the pod template of its owner the scheduling gate roadstead.io/admission, or take the label off it
        and queue a Job.'' : (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'')) : request.resource.resource + ''.'' + request.resource.group == ''deployments.apps'' ? (oldObject == null ? (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'') : ''It already runs on the manager, and Roadstead does not take running pods over. Submit it under another name and then delete this one, or delete this one first.'') : request.resource.resource + ''.'' + request.resource.group == ''statefulsets.apps'' ? (oldObject == null ? (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'') : ''It already runs on the manager, and Roadstead does not take running pods over. Submit it under another name and then
        delete this one, or delete this one first.'') : (request.resource.resource + ''.'' + request.resource.group in [''deployments.apps'', ''inferenceservices.serving.kserve.io'', ''jaxjobs.kubeflow.org'', ''jobs.batch'', ''jobs.batch.volcano.sh'', ''jobsets.jobset.x-k8s.io'', ''leaderworkersets.leaderworkerset.x-k8s.io'', ''mpijobs.kubeflow.org'', ''pods.'', ''pytorchjobs.kubeflow.org'', ''rayclusters.ray.io'', ''rayjobs.ray.io'', ''sparkapplications.sparkoperator.k8s.io'', ''statefulsets.apps'', ''tfjobs.kubeflow.org'', ''trainjobs.trainer.kubeflow.org'', ''xgboostjobs.kubeflow.org''] ? ([''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, object.?metadata.?labels[?k].hasValue()) ? (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'') : ''Put the label in its own metadata.labels, since only its pod template has it.'') : request.kind.group == ''batch''
        && request.kind.kind == ''CronJob'' ? ''Roadstead queues the Jobs of a CronJob, and not the CronJob. Put the label in spec.jobTemplate.metadata.labels, and create it with kubectl or `roadstead apply`.'' : request.kind.group == ''workload.codeflare.dev'' && request.kind.kind == ''AppWrapper'' ? ''Roadstead cannot queue an AppWrapper. Put the job that it wraps in a file, with its Services, ConfigMaps and Secrets, and give that to `roadstead submit`.'' : ''Roadstead cannot queue a '' + request.kind.kind + ''. Make it a Job, or remove the label if it is meant to run on the manager.''))'
    failurePolicy: Fail
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: roadstead-own-queue-label
  spec:
    policyName: roadstead-own-queue-label
    validationActions:
    - Deny
    matchResources:
      objectSelector:
        matchExpressions:
        - key: roadstead.io/queue
          operator: Exists
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: roadstead-own-queue-label-on-templates
  spec:
    policyName: roadstead-own-queue-label
    validationActions:
    - Deny
    matchResources:
      resourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - ''
        resources:
        - replicationcontrollers
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - apps
        resources:
        - daemonsets
        - deployments
        - replicasets
        - statefulsets
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - batch
        resources:
        - cronjobs
        - jobs
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - leaderworkerset.x-k8s.io
        resources:
        - leaderworkersets
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: roadstead-shared-queue-labels
  spec:
    matchConstraints:
      resourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - '*'
        resources:
        - '*'
      excludeResourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - roadstead.io
        - apiextensions.k8s.io
        - authorization.k8s.io
        - autoscaling
        - autoscaling.x-k8s.io
        - cert-manager.io
        - cilium.io
        - coordination.k8s.io
        - discovery.k8s.io
        - events.k8s.io
        - gateway.networking.k8s.io
        - kueue.x-k8s.io
        - monitoring.coreos.com
        - networking.k8s.io
        - node.k8s.io
        - policy
        - rbac.authorization.k8s.io
        - resource.k8s.io
        - scheduling.k8s.io
        - scheduling.run.ai
        - scheduling.volcano.sh
        - scheduling.x-k8s.io
        - secrets-store.csi.x-k8s.io
        - snapshot.storage.k8s.io
        - storage.k8s.io
        resources:
        - '*'
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - apps
        resources:
        - controllerrevisions
    matchConditions:
    - name: may-make-pods
      expression: request.resource.group != '' || request.kind.kind in ['Pod', 'ReplicationController']
    - name: would-run-here
      expression: '[object].exists(o, o != null && ([''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?metadata.?labels[?k].orValue('''') == params.metadata.name) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?jobTemplate.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g,
        g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?leaderWorkerTemplate.?leaderTemplate.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue()
        || o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?leaderWorkerTemplate.?workerTemplate.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue()))) && !(request.resource.resource + ''.'' + request.resource.group == ''pods.'' ? (o.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission''))
        : request.resource.resource + ''.'' + request.resource.group == ''cronjobs.batch'' ? ([''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?metadata.?labels[?k].hasValue())) : request.resource.resource + ''.'' + request.resource.group == ''jobs.batch'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jobsets.jobset.x-k8s.io'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''pytorchjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''tfjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''xgboostjobs.kubeflow.org''
        ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jaxjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''mpijobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''trainjobs.trainer.kubeflow.org'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayjobs.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayclusters.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''sparkapplications.sparkoperator.k8s.io'' ? (o.?spec.?suspend.orValue(false) == true) : ((o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'')
        || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || request.resource.group.contains(''.'') && (o.?metadata.?annotations[?''roadstead.io/managed-by''].hasValue() || o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?runPolicy.?managedBy.orValue('''') == ''roadstead.io/dispatcher''))))'
    validations:
    - expression: '[oldObject].exists(o, o != null && ([''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?metadata.?labels[?k].orValue('''') == params.metadata.name) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?jobTemplate.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g,
        g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?jobTemplate.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?leaderWorkerTemplate.?leaderTemplate.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue()
        || o.?spec.?leaderWorkerTemplate.?leaderTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || [''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?k].orValue('''') == params.metadata.name) && !(o.?spec.?leaderWorkerTemplate.?workerTemplate.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'') || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?k].hasValue()) && (o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?leaderWorkerTemplate.?workerTemplate.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue()))) && !(request.resource.resource + ''.'' + request.resource.group == ''pods.'' ? (o.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission''))
        : request.resource.resource + ''.'' + request.resource.group == ''cronjobs.batch'' ? ([''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?jobTemplate.?metadata.?labels[?k].hasValue())) : request.resource.resource + ''.'' + request.resource.group == ''jobs.batch'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jobsets.jobset.x-k8s.io'' ? (o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''pytorchjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''tfjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''xgboostjobs.kubeflow.org''
        ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''jaxjobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''mpijobs.kubeflow.org'' ? (o.?spec.?runPolicy.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''trainjobs.trainer.kubeflow.org'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayjobs.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''rayclusters.ray.io'' ? (o.?spec.?suspend.orValue(false) == true) : request.resource.resource + ''.'' + request.resource.group == ''sparkapplications.sparkoperator.k8s.io'' ? (o.?spec.?suspend.orValue(false) == true) : ((o.?spec.?template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'')
        || [''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, o.?spec.?template.?metadata.?labels[?k].hasValue()) && (o.?spec.?template.?metadata.?labels[?''kueue.x-k8s.io/pod-group-name''].hasValue() || o.?spec.?template.?metadata.?annotations[?''kueue.x-k8s.io/pod-group-name''].hasValue())) || request.resource.group.contains(''.'') && (o.?metadata.?annotations[?''roadstead.io/managed-by''].hasValue() || o.?spec.?managedBy.orValue('''') == ''roadstead.io/dispatcher'' || o.?spec.?runPolicy.?managedBy.orValue('''') == ''roadstead.io/dispatcher''))))'
      reason: Forbidden
      messageExpression: '''It has a label that names Roadstead\''s LocalQueue '' + params.metadata.name + '', but would run on the manager, outside the queue. '' + (oldObject != null && request.resource.group in ['''', ''apps''] && [oldObject].all(o, (request.resource.resource == ''pods'' ? optional.of(o) : o.?spec.?template).?metadata.?annotations[?''roadstead.io/managed-by''].hasValue() && (request.resource.resource == ''pods'' ? optional.of(o) : o.?spec.?template).?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission'')) ? ''Roadstead runs this service on a worker cluster, and the scheduling gate roadstead.io/admission and the annotation roadstead.io/managed-by keep its pods from running here too. Leave both in place, as `roadstead submit` and `kubectl apply` do.'' : request.resource.resource + ''.'' + request.resource.group == ''pods.'' ? (has(object.metadata.ownerReferences) && oldObject == null ? ''Give the pod template of its owner the scheduling gate roadstead.io/admission,
        or take the label off it and queue a Job.'' : (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'')) : request.resource.resource + ''.'' + request.resource.group == ''deployments.apps'' ? (oldObject == null ? (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'') : ''It already runs on the manager, and Roadstead does not take running pods over. Submit it under another name and then delete this one, or delete this one first.'') : request.resource.resource + ''.'' + request.resource.group == ''statefulsets.apps'' ? (oldObject == null ? (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'') : ''It already runs on the manager, and Roadstead does not take running pods over. Submit it
        under another name and then delete this one, or delete this one first.'') : (request.resource.resource + ''.'' + request.resource.group in [''deployments.apps'', ''inferenceservices.serving.kserve.io'', ''jaxjobs.kubeflow.org'', ''jobs.batch'', ''jobs.batch.volcano.sh'', ''jobsets.jobset.x-k8s.io'', ''leaderworkersets.leaderworkerset.x-k8s.io'', ''mpijobs.kubeflow.org'', ''pods.'', ''pytorchjobs.kubeflow.org'', ''rayclusters.ray.io'', ''rayjobs.ray.io'', ''sparkapplications.sparkoperator.k8s.io'', ''statefulsets.apps'', ''tfjobs.kubeflow.org'', ''trainjobs.trainer.kubeflow.org'', ''xgboostjobs.kubeflow.org''] ? ([''roadstead.io/queue'', ''kueue.x-k8s.io/queue-name'', ''kai.scheduler/queue''].exists(k, object.?metadata.?labels[?k].hasValue()) ? (oldObject == null ? ''Create it with `roadstead submit`, or while the webhook is up.'' : ''Leave it as it is, or create it anew with `roadstead submit`.'') : ''Put the label in its own metadata.labels, since only its pod template has it.'')
        : request.kind.group == ''batch'' && request.kind.kind == ''CronJob'' ? ''Roadstead queues the Jobs of a CronJob, and not the CronJob. Put the label in spec.jobTemplate.metadata.labels, and create it with kubectl or `roadstead apply`.'' : request.kind.group == ''workload.codeflare.dev'' && request.kind.kind == ''AppWrapper'' ? ''Roadstead cannot queue an AppWrapper. Put the job that it wraps in a file, with its Services, ConfigMaps and Secrets, and give that to `roadstead submit`.'' : ''Roadstead cannot queue a '' + request.kind.kind + ''. Make it a Job, or remove the label if it is meant to run on the manager.''))'
    paramKind:
      apiVersion: roadstead.io/v1alpha1
      kind: LocalQueue
    failurePolicy: Ignore
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: roadstead-kueue-queue-label
  spec:
    policyName: roadstead-shared-queue-labels
    validationActions:
    - Deny
    matchResources:
      objectSelector:
        matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    paramRef:
      selector: {}
      parameterNotFoundAction: Allow
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: roadstead-kai-queue-label
  spec:
    policyName: roadstead-shared-queue-labels
    validationActions:
    - Deny
    matchResources:
      objectSelector:
        matchExpressions:
        - key: kai.scheduler/queue
          operator: Exists
    paramRef:
      selector: {}
      parameterNotFoundAction: Allow
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: roadstead-shared-queue-labels-on-templates
  spec:
    policyName: roadstead-shared-queue-labels
    validationActions:
    - Deny
    matchResources:
      resourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - ''
        resources:
        - replicationcontrollers
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - apps
        resources:
        - daemonsets
        - deployments
        - replicasets
        - statefulsets
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - batch
        resources:
        - cronjobs
        - jobs
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - leaderworkerset.x-k8s.io
        resources:
        - leaderworkersets
    paramRef:
      selector: {}
      parameterNotFoundAction: Allow
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: roadstead-services
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiVersions:
        - '*'
        operations:
        - UPDATE
        scope: Namespaced
        apiGroups:
        - ''
        resources:
        - pods
      - apiVersions:
        - '*'
        operations:
        - UPDATE
        scope: Namespaced
        apiGroups:
        - apps
        resources:
        - daemonsets
        - deployments
        - replicasets
        - statefulsets
      - apiVersions:
        - '*'
        operations:
        - UPDATE
        scope: Namespaced
        apiGroups:
        - leaderworkerset.x-k8s.io
        resources:
        - leaderworkersets
      - apiVersions:
        - '*'
        operations:
        - UPDATE
        scope: Namespaced
        apiGroups:
        - serving.kserve.io
        resources:
        - inferenceservices
    variables:
    - name: claimed
      expression: '[object, oldObject].map(o, (request.resource.resource == ''pods'' ? optional.of(o) : o.?spec.?template).?metadata.?annotations[?''roadstead.io/managed-by''].hasValue() && (request.resource.resource == ''pods'' ? optional.of(o) : o.?spec.?template).?spec.?schedulingGates.orValue([]).exists(g, g.name == ''roadstead.io/admission''))'
    validations:
    - expression: variables.claimed[0] || !variables.claimed[1]
      reason: Forbidden
      message: Roadstead runs this service on a worker cluster, and the scheduling gate roadstead.io/admission and the annotation roadstead.io/managed-by keep its pods from running here too. Leave both in place, as `roadstead submit` and `kubectl apply` do.
    - expression: variables.claimed[1] || !variables.claimed[0]
      reason: Forbidden
      message: It already runs on the manager, and Roadstead does not take running pods over. Submit it under another name and then delete this one, or delete this one first.
    - expression: '!oldObject.metadata.?annotations[?''roadstead.io/ended''].orValue('''').startsWith(oldObject.metadata.uid) || object.metadata.?annotations[?''roadstead.io/ended''].orValue('''') == oldObject.metadata.?annotations[?''roadstead.io/ended''].orValue('''')'
      reason: Forbidden
      message: This service has ended, and runs nowhere. Delete it, and create it again.
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: roadstead-services
  spec:
    policyName: roadstead-services
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: roadstead-submitter
  spec:
    failurePolicy: Fail
    matchConstraints:
      resourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - '*'
        resources:
        - '*'
      excludeResourceRules:
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - roadstead.io
        - apiextensions.k8s.io
        - authorization.k8s.io
        - autoscaling
        - autoscaling.x-k8s.io
        - cert-manager.io
        - cilium.io
        - coordination.k8s.io
        - discovery.k8s.io
        - events.k8s.io
        - gateway.networking.k8s.io
        - kueue.x-k8s.io
        - monitoring.coreos.com
        - networking.k8s.io
        - node.k8s.io
        - policy
        - rbac.authorization.k8s.io
        - resource.k8s.io
        - scheduling.k8s.io
        - scheduling.run.ai
        - scheduling.volcano.sh
        - scheduling.x-k8s.io
        - secrets-store.csi.x-k8s.io
        - snapshot.storage.k8s.io
        - storage.k8s.io
        resources:
        - '*'
      - apiVersions:
        - '*'
        operations:
        - CREATE
        - UPDATE
        scope: Namespaced
        apiGroups:
        - apps
        resources:
        - controllerrevisions
        - replicasets
    matchConditions:
    - name: names-another-submitter
      expression: 'object.?metadata.?annotations[?''history.roadstead.io/submitted-by''].orValue('''') != (oldObject == null ? '''' : oldObject.?metadata.?annotations[?''history.roadstead.io/submitted-by''].orValue(''''))'
    validations:
    - expression: oldObject != null || object.?metadata.?annotations[?'history.roadstead.io/submitted-by'].orValue('') == request.userInfo.username
      reason: Forbidden
      message: Its annotation history.roadstead.io/submitted-by names someone else, as that of an exported job does. Remove the annotation, or create the job with `roadstead submit`.
    - expression: oldObject == null
      reason: Forbidden
      message: The annotation history.roadstead.io/submitted-by says who created it, and cannot be added, changed or removed later. Leave it as `kubectl get -o yaml` shows it.
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: roadstead-submitter
  spec:
    policyName: roadstead-submitter
    validationActions:
    - Deny
