"""The nodes. Each turns its inputs into settings and leaves the work to `engine`."""

import logging

from comfy_api.latest import ComfyExtension, io

from ..engine.run.version import require_supported_host


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        try:
            require_supported_host()
        except RuntimeError as error:
            # An old ComfyUI may fail on the imports below, with a message that names no cause.
            logging.error(error)

        from ..engine.ui.preview import add_routes
        from .control_video import ControlVideo
        from .decode_video import DecodeVideo
        from .encode_video import EncodeVideo
        from .hybrid_noise_init import HybridNoiseInit
        from .keep_ranges import KeepRanges
        from .keyframe import Keyframe
        from .local_global_fuse import LocalGlobalFuse
        from .long_video import LongVideo
        from .prompt_span import PromptSpan
        from .prompt_timeline import PromptTimeline
        from .resume import Resume
        from .skip_residual_guidance import SkipResidualGuidance
        from .temporal_extended_sampler import TemporalExtendedSampler
        from .weighted_window_sampler import WeightedWindowSampler
        from .workers import Workers

        add_routes()
        return [
            LongVideo,
            HybridNoiseInit,
            WeightedWindowSampler,
            TemporalExtendedSampler,
            LocalGlobalFuse,
            SkipResidualGuidance,
            PromptSpan,
            PromptTimeline,
            Keyframe,
            ControlVideo,
            KeepRanges,
            EncodeVideo,
            DecodeVideo,
            Resume,
            Workers,
        ]
