"""Evidence, from a stream of rows, that a promise no longer holds."""
