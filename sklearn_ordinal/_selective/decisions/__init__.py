"""From probabilities to labels, confidences and rejections."""
