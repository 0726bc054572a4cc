"""A table as it was read, and the weights of its rows."""
