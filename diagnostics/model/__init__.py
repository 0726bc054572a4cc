"""Fitting: from a specification to estimates."""
