"""The `lewm` layout, in which LeWM's world models take Push-T data.

`layout` writes the files, `description` words `meta/info.json` and the dataset card, and `narrative` tells each episode
in prose.
"""
