"""The seeded fault simulation; see docs/simulation.md."""
