"""The leader's Prometheus metrics. No label ever holds a job's name or a free text."""
