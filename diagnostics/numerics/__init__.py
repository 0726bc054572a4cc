"""Linear algebra, tail areas and the search for a maximum."""
