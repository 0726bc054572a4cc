"""A fitted model with its data: how it is built, and what follows from it."""
