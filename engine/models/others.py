"""The families that need no more than a row."""

from ..plan.timebase import Timebase
from . import rules
from .family import CAUSAL_4, CAUSAL_6, CAUSAL_8, Family
from .rules import Timed

COGVIDEO = Family("CogVideoX", 49, 8, CAUSAL_4)
COGVIDEO_1_5 = Family("CogVideoX 1.5", 81, 16, CAUSAL_4, window_multiple=2)
# A U-Net does not say whether it has motion layers, so it has no trained length of its own.
UNET = Family("U-Net", None, 8, Timebase(), axis=0)


FAMILIES = {
    "GenmoMochi": Family("Mochi", 163, 30, CAUSAL_6),
    "CosmosVideo": Family("Cosmos", 121, 24, CAUSAL_8),
    "CosmosPredict2": Family("Cosmos Predict2", 93, 16, CAUSAL_4),
    "CogVideoX": COGVIDEO,
    "Kandinsky5": Family(
        "Kandinsky 5", 121, 24, CAUSAL_4, {"time_dim_replace": Timed(2, may_end_early=True)}
    ),
    # It restores clips of any length, so the window is the user's choice.
    "SeedVR2": Family(
        "SeedVR2",
        None,
        24,
        CAUSAL_4,
        {"condition": Timed(2)},
        no_dilation="it restores each frame from its neighbours",
    ),
    "SVD_img2vid": Family(
        "SVD", 14, 6, Timebase(), {"num_video_frames": rules.frame_count}, axis=0
    ),
}
