"""Read documents as Markdown, with their titles, headings and tables."""
