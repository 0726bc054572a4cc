"""The verdict study: data with known faults, and how often each tool judges them wrongly."""
