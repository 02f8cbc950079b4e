"""Worker processes, timers and stored results."""
