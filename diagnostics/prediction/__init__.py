"""Out-of-sample performance."""
