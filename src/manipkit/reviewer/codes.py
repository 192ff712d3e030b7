"""Every finding. Its code begins with the name of its check."""

from manipkit.runtime.findings import Code

_PRIVILEGED = "Remove it, or begin its source with `privileged:` and keep it from deployed policies."
_FORWARD = "Call mj_forward after changing the state or stepping, and observe last."

CODES = {
    "raised": Code("error", "The env raised an exception.", "Mend it, and review again."),
    "api-check-env": Code("error", "Gymnasium's check_env fails.", "Follow its message."),
    "api-not-finite": Code(
        "error", "An observation or reward is not finite.", "Bound the actions, or end the episode."
    ),
    "api-wrong-form": Code("error", "An observation lacks its space's keys, shape or dtype.", "Correct either."),
    "api-out-of-space": Code("warning", "An observation leaves its space.", "Widen the space, or clip the value."),
    "api-frame-rate": Code(
        "warning",
        "The declared frame rate is not the rate of the steps.",
        "Set metadata['render_fps'] to 1 / dt, where dt is the time of a whole step.",
    ),
    "copies-reused": Code("error", "A later call changed a value that had been returned.", "Return a copy."),
    "time-limit-terminates": Code("error", "The time limit is reported as termination.", "Set only `truncated`."),
    "time-limit-never": Code("error", "The time limit never comes.", "Truncate, or register max_episode_steps."),
    "time-limit-early": Code("warning", "Episodes are cut short of the declared limit.", "Give the limit one owner."),
    "replay-differs": Code("error", "The same seed and actions give different results.", "Draw from self.np_random."),
    "replay-outside-randomness": Code("error", "Randomness comes from outside np_random.", "Draw from self.np_random."),
    "replay-global-draws": Code("warning", "The env uses a global random generator.", "Draw from self.np_random."),
    "replay-same-layout": Code("error", "Different seeds give the same start.", "Draw the start from self.np_random."),
    "clean-reset": Code("error", "Something survives a reset.", "Call mj_resetData, and clear your own buffers."),
    "freshness-reset": Code("error", "The observation is stale after reset.", _FORWARD),
    "freshness-step": Code("error", "The observation is stale after step.", _FORWARD),
    "sources-missing": Code("error", "An observation has no source.", "Add it to observation_sources."),
    "sources-unreal": Code("error", "An observation has a source that no real robot has.", _PRIVILEGED),
    "sources-privileged": Code("warning", "An observation is privileged.", "Give it to teachers and critics only."),
    "sources-unfamiliar": Code("warning", "An observation has an unfamiliar source.", "Check that a real cell has it."),
    "leaks": Code("error", "An observation responds to what no sensor could see at one instant.", _PRIVILEGED),
    "vector-neighbours": Code(
        "error", "A world depends on its neighbours.", "Keep each world's state and stream apart."
    ),
    "vector-slot": Code("error", "A world depends on its slot in the batch.", "Derive all from the world's own seed."),
    "vector-shared-stream": Code(
        "warning", "Later episodes depend on when neighbours end.", "Give each world a stream."
    ),
    "vector-autoreset": Code("error", "Autoreset is not as declared.", "Follow metadata['autoreset_mode']."),
}
