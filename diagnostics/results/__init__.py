"""What an analysis found, as data that output reads."""
