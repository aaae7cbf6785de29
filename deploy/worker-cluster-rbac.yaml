# Apply on each worker cluster: an account with exactly the rights that Roadstead's workers need.
# docs/clusters.md shows how to make a kubeconfig from its token.
apiVersion: v1
kind: Namespace
metadata:
  name: roadstead-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: roadstead-worker
  namespace: roadstead-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: roadstead-worker
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: roadstead-worker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: roadstead-worker
subjects:
  - kind: ServiceAccount
    name: roadstead-worker
    namespace: roadstead-system
