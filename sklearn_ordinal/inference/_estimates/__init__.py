"""The estimates themselves: their table, profile intervals and robust errors."""
