"""Holds every plane's records in memory, and filters, sorts, pages and joins them."""
