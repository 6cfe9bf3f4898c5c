"""All that needs Prefect: flows, deployments, artifacts, the embedded server, Ray."""

from ..runtime import telemetry

telemetry.turn_off()
