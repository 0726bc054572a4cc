"""The public functions and objects, which join results to their output."""
