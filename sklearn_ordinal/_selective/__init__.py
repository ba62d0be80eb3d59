"""From distributions to decisions: reaching through wrappers, thresholds, rejection."""
