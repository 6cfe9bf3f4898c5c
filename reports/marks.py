"""The sign for each label, shown beside its colour: for logs, and for readers who cannot tell red from green."""

MARKS = {"supported": "✓", "contradicted": "✗", "unverifiable": "?", "no_fact": "·", "failed": "!"}
