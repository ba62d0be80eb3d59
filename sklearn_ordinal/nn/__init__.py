"""The ordinal head and the gambler's loss as torch modules."""
