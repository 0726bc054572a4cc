"""Example data. README.md gives their sources and terms."""
