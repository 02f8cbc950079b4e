"""Result quality and hardware limits."""
