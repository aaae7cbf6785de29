"""The simulated cluster-autoscaler: a pure core, and a loop that connects it to a cluster."""
