"""Sentences, clauses, words, numbers and language: pure functions of strings."""
