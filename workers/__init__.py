"""The acting side: the bus, the Celery app, its tasks and the cluster observer."""
