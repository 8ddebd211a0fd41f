"""From a latent to a VIDEO, with the size, timing and sound of its file if it has one."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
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
from .history import History, history_of, without_extras
from .joins import new_frames, with_own_frames
from .picture import Picture
from .progress import with_progress
from .source import KEY, Source
from .timing import Timing
from .writing import DecodedVideo, Format, written

RATE_ROUNDING = 0.005  # in fps: people type a rate to two decimals


def decoded(
    latent: dict[str, Any],
    vae: Any,
    audio_vae: Any,
    audio: Any,
    fps: float,
    crf: float,
    frames: int,
) -> DecodedVideo:
    stream = stream_for(vae)
    samples, *sound_latents = streams_of(latent["samples"])
    video = without_extras(samples) if samples.ndim == 5 else stream.as_video(samples)
    _require_decodable(video, vae)
    history = history_of(samples, video.shape[2])
    job = _Decoding(video.as_subclass(Tensor), stream, history, latent.get(KEY), fps, frames)
    tracks: list[sound.Track]
    if audio:
        tracks = [sound.Waveform.of(audio).until(job.seconds).track]
    else:
        tracks = job.tracks(sound_latents, audio_vae)
    return within_memory(lambda own: job.write(own, tracks, crf), stream)


def _require_decodable(video: Tensor, vae: Any) -> None:
    if video.shape[1] != vae.latent_channels:
        raise ValueError(
            f"The latent has {video.shape[1]} channels, and this VAE takes "
            f"{vae.latent_channels}. Connect the VAE that goes with the model."
        )
    if not video.sum().isfinite():
        raise ValueError(
            "The latent holds NaN or infinite values, so the video would be black. Sample again "
            "with a lower CFG, or with the model in a higher precision."
        )


@dataclass
class _Decoding:
    video: Tensor  # [B, C, T, H, W]; a batch plays one video after another, as from VAE Decode
    stream: Stream
    history: History
    origin: Source | None
    typed_fps: float
    typed_frames: int

    @property
    def _origin_of_same_length(self) -> Source | None:
        origin = self.origin
        fits = origin and len(self.video) == 1 and origin.fits(self.video.shape[2])
        return origin if fits else None

    @cached_property
    def source(self) -> Source | None:
        """The latent's file, unless the video no longer lines up with it."""
        if not (origin := self._origin_of_same_length):
            return None
        retimed = self.typed_fps and abs(self.typed_fps - origin.timing.rate) > RATE_ROUNDING
        return None if retimed else origin

    @cached_property
    def timing(self) -> Timing:
        if self.source:
            return self.source.timing
        of_file = self.origin and self.origin.timing.rate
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
        if self.source and 0 < wanted < whole:
            raise ValueError(
                f"frames is {wanted}, and this latent stands for a file of {whole}, with its sound "
                "and timing. Set frames to 0, and trim the file before Encode Long Video."
            )
        return wanted or whole

    @property
    def _whole_length(self) -> int:
        if origin := self._origin_of_same_length:
            return origin.length
        return len(self.video) * self.stream.timebase.frames(self.history.period(self.video))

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

    def tracks(self, latents: Sequence[Tensor], audio_vae: Any) -> list[sound.Track]:
        """The file's sound, and the model's only where the video is new."""
        own = sound.tracks_of(self.origin.file) if self.origin else []
        if own and not self.source:
            raise ValueError(
                "The latent's length, batch or frame rate has changed since Encode Long Video, so "
                "the file's sound would not line up. Set fps to 0, trim before encoding, and "
                "lengthen with Extend or Redo; or connect other sound to audio."
            )
        source = self.source if own else None
        if not latents or (source and (source.kept is None or not audio_vae)):
            return own
        made = self._made_sound(latents[0], audio_vae)
        if source and source.kept:
            start_of = source.timing.start_of
            kept = [(float(start_of(own.start)), float(start_of(own.stop))) for own in source.kept]
            made = sound.spliced(made, sound.waveform_of(source.file), kept)
        return [made.until(self.seconds).track]

    def _made_sound(self, latents: Tensor, audio_vae: Any) -> sound.Waveform:
        if not audio_vae:
            raise ValueError(
                "This latent has sound, which would be lost. Connect the model's audio VAE to "
                "audio_vae, and run again with the same seed: ComfyUI still has the latent."
            )
        stream = SoundStream(audio_vae)
        seconds = float(self.timing.start_of(self._whole_length))
        each = round(seconds / len(latents) * stream.output_rate)
        videos = [stream.decode(own[None]) for own in latents.as_subclass(Tensor)]
        padded = [torch.nn.functional.pad(own, (0, each - own.shape[1])) for own in videos]
        return sound.Waveform(torch.cat(padded, 1).cpu(), stream.output_rate)

    def write(self, stream: Stream, tracks: Sequence[sound.Track], crf: float) -> DecodedVideo:
        kept = self.source.untouched(self.video) if self.source else []
        with closing(self._images(stream)) as every_image:
            images = with_progress(islice(every_image, self.length), self.length)
            if self.source and kept:
                cuts = set(map(stream.timebase.frames, self.history.cuts))
                frames = with_own_frames(images, self.source, kept, cuts)
            else:
                frames = new_frames(images, self.picture)
            return written(frames, tracks, Format(self.picture, self.timing, crf, kept))

    def _images(self, stream: Stream) -> Pieces:
        """Each shot is decoded alone, so that none smears into the next."""
        for video in self.video.split(1):
            for shot in self.history.shots(video.shape[2]):
                yield from self._shot(stream, video[:, :, shot.start : shot.stop], shot.start)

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
