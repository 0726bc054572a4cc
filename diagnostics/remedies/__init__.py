"""Trying changes to a model, and what they do to its conclusions."""
