"""The decisions. State and time go in; nothing here does I/O or reads a clock."""
