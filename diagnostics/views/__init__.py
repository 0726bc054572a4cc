"""The terminal, the notebook and JSON: views of one result."""
