"""Typer commands and terminal output."""

from ..runtime import telemetry

telemetry.turn_off()
