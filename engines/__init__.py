"""Generating and label scoring on vLLM, an OpenAI-compatible server or transformers."""
