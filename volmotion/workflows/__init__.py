"""Whole jobs, from files to files. Each checks its outputs first and leaves nothing partial."""
