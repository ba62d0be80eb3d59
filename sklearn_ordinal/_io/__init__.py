"""How estimators are stored."""
