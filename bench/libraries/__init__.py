"""One adapter for each compared library, and the baselines."""
