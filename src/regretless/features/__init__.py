"""Raw columns to numbers."""
