"""The run folder: Parquet tables, the row cache, locking."""
