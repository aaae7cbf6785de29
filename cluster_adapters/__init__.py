"""Everything that speaks Kubernetes: client, credentials, job kinds and the sandbox."""
