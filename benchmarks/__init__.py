"""Measures manipkit against its peers. Run one as `make bench-NAME`."""

import os

# Set before any peer is imported: no network, no telemetry, no display, no chatter.
os.environ.update(
    DO_NOT_TRACK="1",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    PYGAME_HIDE_SUPPORT_PROMPT="1",
    SDL_VIDEODRIVER="dummy",
    WANDB_MODE="disabled",
)
