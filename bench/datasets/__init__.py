"""The benchmark inputs."""
