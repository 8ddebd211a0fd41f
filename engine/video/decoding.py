"""From a latent to a VIDEO, with the size, timing and sound of its file if it has one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from ..models.layout import streams_of
from ..models.vaes.overlap import unbound
from ..models.vaes.sound import SoundStream
from ..models.vaes.stream import Pieces, Stream, within_memory
from ..models.vaes.table import stream_for
from . import sound
from .clip import CLIP, Clip
from .history import History, history_of, without_extras
from .joins import at_the_files_rate, new_frames, with_own_frames
from .picture import Picture
from .progress import with_progress
from .source import KEY, Source
from .timing import Timing
from .writing import DecodedVideo, Format, written

RATE_ROUNDING = 0.005  # in fps: people type a rate to two decimals
AGAIN = "and run again with the same seed: ComfyUI still has the latent."


def decoded(
    latent: dict[str, Any],
    vae: Any,
    audio_vae: Any,
    audio: Any,
    fps: float,
    crf: float,
    frames: int,
) -> list[DecodedVideo]:
    """One video for each item of the batch."""
    stream = stream_for(vae)
    samples, *sounds = streams_of(latent["samples"])
    batch = without_extras(samples) if samples.ndim == 5 else stream.as_video(samples)
    _require_decodable(batch, vae)
    history = history_of(samples, batch.shape[2])
    if audio_vae and history.sound is not None and len(history.sound) == len(batch):
        sounds.append(history.sound)
    videos = []
    for n, video in enumerate(batch.as_subclass(Tensor).split(1)):
        job = _Decoding(video, stream, history, latent.get(KEY), latent.get(CLIP), fps, frames)
        if audio:
            tracks = [job.given_track(sound.Waveform.of(audio, n))]
        else:
            tracks = job.tracks(sounds[0][n % len(sounds[0]), None] if sounds else None, audio_vae)
        videos.append(within_memory(partial(job.write, tracks, crf), stream))
    return videos


def _require_decodable(video: Tensor, vae: Any) -> None:
    if video.shape[1] != vae.latent_channels:
        raise ValueError(
            f"The latent has {video.shape[1]} channels, and this VAE takes "
            f"{vae.latent_channels}. Connect the VAE that goes with the model."
        )
    if not torch.stack(video.aminmax()).isfinite().all():
        raise ValueError(
            "The latent holds NaN or infinite values, so the video would be black. Sample again "
            "with a lower CFG, or with the model in a higher precision."
        )


@dataclass
class _Decoding:
    video: Tensor  # [1, C, T, H, W]
    stream: Stream
    history: History
    origin: Source | None
    control: Clip | None
    typed_fps: float
    typed_frames: int

    @cached_property
    def source(self) -> Source | None:
        """The latent's file, unless the video no longer lines up with it."""
        return self.origin if self.origin and self.origin.fits(self.video.shape[2]) else None

    @property
    def has_the_files_timing(self) -> bool:
        if not self.source:
            return False
        return not self.typed_fps or abs(self.typed_fps - self.source.timing.rate) <= RATE_ROUNDING

    @cached_property
    def timing(self) -> Timing:
        if self.source and self.has_the_files_timing:
            return self.source.timing
        of_file = self.origin and self.origin.rate
        if fps := self.typed_fps or of_file or self.history.fps or self.stream.fps:
            return Timing.constant(fps)
        raise ValueError("Neither the latent nor this VAE tells the frame rate. Set fps.")

    @cached_property
    def length(self) -> int:
        """The frames that are saved."""
        wanted, whole = self.typed_frames, self._whole_length
        if wanted > whole:
            raise ValueError(
                f"frames is {wanted}, and the latent has only {whole}. Make the latent longer, or "
                "set frames to 0."
            )
        if self.has_the_files_timing and 0 < wanted < whole:
            raise ValueError(
                f"frames is {wanted}, and this latent stands for a file of {whole}, with its sound "
                "and timing. Set frames to 0, and trim the file before Encode Long Video."
            )
        return wanted or whole

    @property
    def _whole_length(self) -> int:
        if self.source:
            return self.source.length
        timebase = self.stream.timebase
        whole = timebase.frames(self.history.period(self.video))
        if self.control and not self.history.repeats:
            led = self.control.frames_at(self.history.fps or float(self.timing.rate))
            if timebase.rounded_up(led) == whole:  # the rest only fills the last latent
                return led
        return whole

    @property
    def seconds(self) -> float:
        return float(self.timing.start_of(self.length))

    @cached_property
    def picture(self) -> Picture:
        """The file's, enlarged as much as the latent has been."""
        rows, columns = self.video.shape[3:]
        if not self.origin:
            pixels = self.stream.pixels_per_latent
            return Picture(columns * pixels, rows * pixels)
        encoded_rows, encoded_columns = self.origin.latents.shape[3:]
        return self.origin.picture.scaled(columns / encoded_columns, rows / encoded_rows)

    def given_track(self, waveform: sound.Waveform) -> sound.Track:
        if self.history.follows_control and not (self.typed_fps or self.origin):
            raise ValueError(
                "This video follows a control video, whose frame rate ComfyUI does not pass on, so "
                f"at the model's {float(self.timing.rate):g} fps the sound may not line up. "
                f"Connect fps from Get Video Components, or type it, {AGAIN}"
            )
        return waveform.until(self.seconds).track

    def tracks(self, latents: Tensor | None, audio_vae: Any) -> list[sound.Track]:
        """The file's sound, and the model's only where the video is new."""
        of_file = sound.tracks_of(self.origin.file) if self.origin else []
        if of_file and not self.has_the_files_timing:
            raise ValueError(
                "The latent's length or frame rate has changed since Encode Long Video, so the "
                "file's sound would not line up. Set fps to 0, trim before encoding, and lengthen "
                "with Extend or Redo; or connect other sound to audio."
            )
        if not of_file and self.control and self.control.file.sound_tracks:
            return self._control_tracks(self.control)
        source = self.source if of_file else None
        if source and (source.kept is None or latents is None or not audio_vae):
            return of_file
        if latents is None and not audio_vae:
            return []
        made = self._made_sound(latents, audio_vae)
        if source and source.kept:
            start_of = source.timing.start_of
            kept = [
                (float(start_of(part.start)), float(start_of(part.stop))) for part in source.kept
            ]
            made = sound.spliced(made, sound.waveform_of(source.file), kept)
        return [made.until(self.seconds).track]

    def _control_tracks(self, control: Clip) -> list[sound.Track]:
        history = self.history
        retimed = self.typed_fps and abs(self.typed_fps - (history.fps or 0)) > RATE_ROUNDING
        if history.fps and (retimed or history.length != self.video.shape[2]):
            raise ValueError(
                f"The video was sampled at {history.fps:g} fps, and its rate or length has changed "
                "since, so the control video's sound would not line up. Set fps to 0 and remove "
                f"any node that trims the latent, or connect other sound to audio, {AGAIN}"
            )
        is_longer = control.seconds > self.seconds
        return sound.tracks_of(control.file.until(self.seconds) if is_longer else control.file)

    def _made_sound(self, latents: Tensor | None, audio_vae: Any) -> sound.Waveform:
        if latents is None:
            raise ValueError(
                "audio_vae is connected, and this latent has no sound. Take samples from before "
                f"Separate AV Latent, or disconnect audio_vae for a silent video, {AGAIN}"
            )
        if not audio_vae:
            raise ValueError(
                "This latent has sound, which would be lost. Connect the model's audio VAE to "
                f"audio_vae, {AGAIN}"
            )
        stream = SoundStream(audio_vae)
        samples = stream.decode(latents.as_subclass(Tensor)).cpu()
        missing = round(self.seconds * stream.output_rate) - samples.shape[1]
        return sound.Waveform(torch.nn.functional.pad(samples, (0, missing)), stream.output_rate)

    def write(self, tracks: Sequence[sound.Track], crf: float, stream: Stream) -> DecodedVideo:
        source, cuts = self.source, set(map(stream.timebase.frames, self.history.cuts))
        kept = source.unchanged(source.intact, self.video) if source and source.intact else ()
        with closing(self._images(stream)) as decoded_images:
            images: Iterator[Tensor] = decoded_images
            if source and source.model_rate:
                images = at_the_files_rate(images, source, cuts)
                cuts = {math.ceil(source.timing.frame_at(float(cut / source.rate))) for cut in cuts}
            images = with_progress(islice(images, self.length), self.length)
            if source and kept:
                frames = with_own_frames(images, source, kept, cuts)
            else:
                frames = new_frames(images, self.picture)
            return written(frames, tracks, Format(self.picture, self.timing, crf, kept))

    def _images(self, stream: Stream) -> Pieces:
        """Each shot is decoded alone, so that none smears into the next."""
        for shot in self.history.shots(self.video.shape[2]):
            yield from self._shot(stream, self.video[:, :, shot.start : shot.stop], shot.start)

    def _shot(self, stream: Stream, latents: Tensor, start: int) -> Iterator[Tensor]:
        """A causal VAE makes only one frame of its first latent.

        So a later shot leads in with a copy of it, unless it was sampled as one frame, a keyframe.
        That is held for as long as the latent lasts.
        """
        timebase, copies = stream.timebase, 1  # of the first frame
        if start in self.history.openings:
            copies = len(timebase.frames_of(start))
        elif start and timebase.causal:
            latents, copies = torch.cat([latents[:, :, :1], latents], 2), 0
        with closing(stream.decode(latents)) as pieces:
            images = unbound(pieces, 0)
            for image in chain([next(images)] * copies, images):
                yield image[: self.picture.height, : self.picture.width, :3]
