"""The choice of K: one sweep of fits, and the criteria that judge it."""
