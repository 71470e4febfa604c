"""Trees of values: parsing, paths, differences and masking."""
