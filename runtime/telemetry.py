"""No usage data leaves the machine, unless the user has turned that on."""

import os

_OFF = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "VLLM_NO_USAGE_STATS": "1",
}


def turn_off() -> None:
    """Before Prefect, vLLM and the hub client load, since they read these as they do."""
    for name, value in _OFF.items():
        os.environ.setdefault(name, value)
