"""The dispatcher's HTTP port, and the commands' client for it."""
