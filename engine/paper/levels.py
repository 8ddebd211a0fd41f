"""How exactly the noise level t/T is known. It falls from 1 to 0 during sampling."""

LEVEL_DIGITS = 6  # so that float32's 0.9 counts as the 0.9 that a user typed
LEVEL_ROUNDING = 6e-4  # discrete models round a level to 1/999, and some solvers nudge it
