"""Arrow table schemas and the config."""
