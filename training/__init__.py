"""Packing, objectives and the trainer."""
