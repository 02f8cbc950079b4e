"""The process: the compiled core, optional libraries, and CPU and memory limits."""
