"""A plan becomes source text."""
