"""A local fleet: real control planes, with a simulated autoscaler and kubelet."""
