"""The rules by which rows are rejected, and how each is fitted on held-out rows."""
