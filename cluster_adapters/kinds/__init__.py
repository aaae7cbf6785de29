"""One adapter per kind of job."""
