"""Stand-ins for the operators of the job kinds. They share no code with the adapters."""
