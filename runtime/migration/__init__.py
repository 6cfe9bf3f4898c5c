"""Bring an older run folder up to date. Each step can be repeated, so a killed migration does no harm."""
