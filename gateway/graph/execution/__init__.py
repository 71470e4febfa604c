"""From a request's text to its reply: parse, check limits, plan once, then run a column at a time."""
