"""The default annotator: retrieved evidence, read by a small model."""
