"""Forecasting from a live stream."""
