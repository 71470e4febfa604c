"""Compares the objects, images and settings of two states. Nothing here reads a source."""
