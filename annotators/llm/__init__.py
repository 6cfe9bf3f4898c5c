"""The annotators that ask a language model."""
