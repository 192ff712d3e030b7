"""Measures manipkit against its peers, the libraries that do the same jobs. Run one as `make bench-NAME`."""

import os

# These must be set before any peer is imported. They turn off the network, telemetry, the display and banners.
os.environ.update(
    DO_NOT_TRACK="1",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    PYGAME_HIDE_SUPPORT_PROMPT="1",
    SDL_VIDEODRIVER="dummy",
    WANDB_MODE="disabled",
)
