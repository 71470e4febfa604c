"""Strawberry types. They describe the records of `model` and `fleet`, which are served as they are."""
