"""Dual-reward decoding."""
