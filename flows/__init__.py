"""All that needs Prefect: flows, deployments, artifacts, the embedded server, Ray."""
