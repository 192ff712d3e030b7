"""Descriptions of data: signals, settings, image sizes and records."""
