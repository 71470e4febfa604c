"""Compares two states of an app, or of two apps: one module for each list that a comparison has."""
