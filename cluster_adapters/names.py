"""Label, annotation and controller names that other programs may rely on."""

GROUP = "roadstead.io"
MANAGED_BY = f"{GROUP}/dispatcher"
FINALIZER = f"{GROUP}/cleanup"

QUEUE_LABEL = f"{GROUP}/queue"
KUEUE_QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
KAI_QUEUE_LABEL = "kai.scheduler/queue"
QUEUE_LABELS = (QUEUE_LABEL, KUEUE_QUEUE_LABEL, KAI_QUEUE_LABEL)
PRIORITY_CLASS_LABEL = "kueue.x-k8s.io/priority-class"
CLUSTERS_ANNOTATION = f"{GROUP}/clusters"
CLUSTER_LABEL = f"{GROUP}/cluster"
PARAMETER_ANNOTATION_PREFIX = "provreq.kueue.x-k8s.io/"

INSTALLATION_LABEL = f"{GROUP}/installation"
WORKLOAD_UID_LABEL = f"{GROUP}/workload-uid"
ATTEMPT_LABEL = f"{GROUP}/attempt"
SERIAL_LABEL = f"{GROUP}/serial"
WORKLOAD_ANNOTATION = f"{GROUP}/workload"
LEASED_ANNOTATION = f"{GROUP}/leased-own-deadline"

CONSUME_ANNOTATION = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS_ANNOTATION = "autoscaling.x-k8s.io/provisioning-class-name"
ATOMIC_SCALE_UP_CLASS = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
