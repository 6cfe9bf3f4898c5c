"""One stage a file: tables in, tables out."""
