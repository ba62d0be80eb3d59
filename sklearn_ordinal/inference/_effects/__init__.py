"""What the model predicts as a column changes: effects, means, contrasts and bands."""
