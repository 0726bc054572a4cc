"""Standard errors and intervals, for any fit that gives its scores and its bread."""
