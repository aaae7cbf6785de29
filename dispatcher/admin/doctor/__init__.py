"""`roadstead doctor`. `examination` and `visits` read; the other modules judge what was read."""
