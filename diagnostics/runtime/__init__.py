"""Threads, processes, progress and cleaning up."""
