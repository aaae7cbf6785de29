"""Roadstead itself, running on the sandbox."""
