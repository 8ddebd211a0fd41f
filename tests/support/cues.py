from diffvf.engine.timeline.cues import cues


def read(text, fps=16):
    """Each cue's start, end, cut and prompt, in a video of 12 s."""
    frames = 12 * fps
    return [
        (cue.start.at(fps, frames), cue.end.at(fps, frames), cue.cut, cue.prompt)
        for cue in cues(text, fps)
    ]
