"""What to run next, and what the runs show. Nothing here does I/O or reads a clock."""
