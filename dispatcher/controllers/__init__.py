"""The I/O around the core: caches, writes to the manager, and the bus."""
