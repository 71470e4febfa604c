"""Turns each change in the fleet into the events that each subscriber should get."""
