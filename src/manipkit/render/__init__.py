"""CPU renderers."""
