"""Questions for a folder of documents that has none."""
