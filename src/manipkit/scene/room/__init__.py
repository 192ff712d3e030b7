"""The room around the table in the `desk` look: walls, furniture, clutter, materials and lights.

Nothing in the room collides. `layout` draws one episode's room, and `room` puts it into the model and the images.
"""
