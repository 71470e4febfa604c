"""Matches apps with their Palette counterparts, and finds drift between them."""
