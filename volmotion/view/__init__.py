"""Scenes and reports."""
