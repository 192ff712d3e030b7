"""Describes data: signals, settings, image sizes, nested observations and structured arrays."""
