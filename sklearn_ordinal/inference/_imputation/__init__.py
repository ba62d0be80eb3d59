"""Multiple imputation: drawing the missing cells of X."""
