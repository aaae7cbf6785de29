"""Which clusters a race asks, and when."""
