"""A training library's model becomes a Forest."""
