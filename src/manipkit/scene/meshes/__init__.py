"""A user's OBJ, STL or GLB file as an item."""
