"""The findings that a review can report."""

from manipkit.runtime.findings import Code

_MARK_AS_PRIVILEGED = (
    "Remove the observation, or begin its source with `privileged:` and keep it from policies that will be deployed."
)
_CALL_MJ_FORWARD = "Call mj_forward after stepping or changing the state, and compute the observation after that."
_USE_NP_RANDOM = "Draw every random number from self.np_random."

CODES = {
    "raised": Code(
        "error",
        "The env raised an exception.",
        "Fix the cause of the exception, and review the env again.",
    ),
    "api-check-env": Code(
        "error",
        "The env fails Gymnasium's check_env.",
        "Fix what the message of check_env describes.",
    ),
    "api-not-finite": Code(
        "error",
        "An observation or a reward is NaN or infinite.",
        "Bound the actions, or end the episode before the simulation diverges.",
    ),
    "api-wrong-form": Code(
        "error",
        "An observation does not have the keys, shape or dtype that its space declares.",
        "Correct the observation or the observation space, so that they agree.",
    ),
    "api-out-of-space": Code(
        "warning",
        "An observation lies outside its space.",
        "Widen the observation space, or clip the observation.",
    ),
    "api-frame-rate": Code(
        "warning",
        "The declared frame rate is not the rate at which the env steps.",
        "Set metadata['render_fps'] to 1 / dt, where dt is the duration of a whole step.",
    ),
    "copies-reused": Code(
        "error",
        "A later call changed an observation or an info that the env had already returned.",
        "Return a copy, and not a view of the state or a buffer that is used again.",
    ),
    "time-limit-terminates": Code(
        "error",
        "The env reports its time limit as termination.",
        "At the time limit, set `truncated` and leave `terminated` false.",
    ),
    "time-limit-never": Code(
        "error",
        "An episode never reached a time limit.",
        "Set `truncated` at the time limit, or register the env with max_episode_steps.",
    ),
    "time-limit-early": Code(
        "warning",
        "Episodes are truncated before the declared time limit.",
        "Enforce the time limit in one place: in the env, or through max_episode_steps.",
    ),
    "replay-differs": Code(
        "error",
        "The same seed and actions give different results.",
        _USE_NP_RANDOM,
    ),
    "replay-outside-randomness": Code(
        "error",
        "The env takes randomness from outside np_random.",
        _USE_NP_RANDOM,
    ),
    "replay-global-draws": Code(
        "warning",
        "The env uses a global random generator.",
        _USE_NP_RANDOM,
    ),
    "replay-same-layout": Code(
        "error",
        "Different seeds give the same initial state.",
        "Draw the initial state from self.np_random.",
    ),
    "clean-reset": Code(
        "error",
        "State from an earlier episode survives a reset.",
        "In reset, call mj_resetData and clear the env's own buffers.",
    ),
    "freshness-reset": Code(
        "error",
        "The observation that reset returns is stale.",
        _CALL_MJ_FORWARD,
    ),
    "freshness-step": Code(
        "error",
        "The observation that step returns is stale.",
        _CALL_MJ_FORWARD,
    ),
    "sources-missing": Code(
        "error",
        "An observation has no declared source.",
        "Add the observation's key to observation_sources.",
    ),
    "sources-unreal": Code(
        "error",
        "An observation has a source that no real robot has.",
        _MARK_AS_PRIVILEGED,
    ),
    "sources-privileged": Code(
        "warning",
        "An observation is privileged, so a real robot would not have it.",
        "Give the observation to teachers and critics only.",
    ),
    "sources-unfamiliar": Code(
        "warning",
        "An observation has a source that the reviewer does not recognise.",
        "Check that a real robot would have this source.",
    ),
    "leaks": Code(
        "error",
        "An observation reveals a quantity that no sensor could measure at one instant.",
        _MARK_AS_PRIVILEGED,
    ),
    "vector-neighbours": Code(
        "error",
        "A world of the vector env depends on the other worlds in its batch.",
        "Give each world its own state and its own random generator.",
    ),
    "vector-slot": Code(
        "error",
        "A world of the vector env depends on its index in the batch.",
        "Derive everything about a world from its own seed, and nothing from its index.",
    ),
    "vector-shared-stream": Code(
        "warning",
        "A world's later episodes depend on when the episodes of the other worlds end.",
        "Give each world its own random generator.",
    ),
    "vector-autoreset": Code(
        "error",
        "The vector env does not autoreset as it declares.",
        "Reset finished worlds as metadata['autoreset_mode'] says, or declare the mode that the env follows.",
    ),
}
"""The severity, meaning and usual fix of each finding. Every code but `raised` begins with the name of its check."""
