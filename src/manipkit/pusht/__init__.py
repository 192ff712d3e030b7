"""Everything that only Push-T needs: its dimensions, engine, renderer, tasks and expert.

Start with `tee`, which defines the units and frames that the whole package uses.
"""
