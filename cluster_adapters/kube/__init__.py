"""A small Kubernetes client over raw JSON: credentials, calls and watches."""
