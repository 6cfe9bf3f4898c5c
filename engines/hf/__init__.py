"""Models on transformers."""
