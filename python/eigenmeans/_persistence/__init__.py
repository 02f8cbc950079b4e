"""Model files, the stored key names, and atomic file replacement."""
