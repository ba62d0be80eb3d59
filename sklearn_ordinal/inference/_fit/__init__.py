"""What every function of inference reads from a fit: its columns, rows, errors and caveats."""
