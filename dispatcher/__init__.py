"""The manager side: API types, the decision core, controllers and the command line."""
