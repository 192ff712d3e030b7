"""All that only Push-T needs: its dimensions, engine, renderer, task and expert."""
