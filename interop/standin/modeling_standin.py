import json
from pathlib import Path

import torch
from lerobot.policies.pretrained import PreTrainedPolicy

from interop.standin.configuration_standin import StandinConfig


class StandinPolicy(PreTrainedPolicy):
    config_class = StandinConfig
    name = "standin"

    def __init__(self, config, **_):
        super().__init__(config)
        self.noise = torch.nn.Parameter(torch.ones(1))

    def select_action(self, batch, **_):
        with Path(self.config.log_file).open("a") as log:
            print(json.dumps(batch["task"]), file=log)
        state = batch["observation.state"]
        return state + self.noise * torch.randn_like(state)

    def reset(self):
        return None

    predict_action_chunk = forward = get_optim_params = None
