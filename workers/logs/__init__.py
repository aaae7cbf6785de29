"""Carries a job's logs from its cluster to one reader, over the bus."""
