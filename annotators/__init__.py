"""Sentence to verdict, and evidence retrieval."""
