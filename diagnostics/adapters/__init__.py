"""Takes over a model that the user has fitted."""
