"""The stage graph, and running it. Imports no Prefect."""
