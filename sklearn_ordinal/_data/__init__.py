"""Labels and their order, features as numbers, and rows in memory or on Dask."""
