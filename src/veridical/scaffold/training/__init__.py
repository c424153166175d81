"""One adapter, trained through the cumulative masks."""
