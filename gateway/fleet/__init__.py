"""Every plane's records in memory, and the questions asked of them."""
