"""The stage graph, and the Prefect flows built from it."""
