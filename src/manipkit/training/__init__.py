"""`manipkit train`: behaviour cloning, DAgger and PPO.

`train` reads the options, and `pipelines` builds the policy and its learners from them. `run` then takes each learner
through its rounds, with validation and checkpoints.
"""
