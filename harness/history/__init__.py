"""Private. The parquet store and the queries on it."""
