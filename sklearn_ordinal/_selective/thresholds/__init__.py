"""From held-out scores to thresholds that keep a promise."""
