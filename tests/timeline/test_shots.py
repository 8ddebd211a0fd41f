"""Pictures among spans, cuts that keep the cast, MiniMax H3's cuts and loops, and dialogue."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.encoders import Vae, speech
from support.files import saved
from support.models import deep, empty, text, tiny
from support.running import long_video, of_the_video, sample, spied
from support.scenes import IMAGE, WAN, Scene, ltx, node, prompts, size, with_sound

from diffvf.engine.timeline.speech import after_speaking, spoken_seconds
from lab import vaes
from lab.host import outputs, run

each_method = pytest.mark.parametrize("preset", ["balanced", "windows"])


class Clip:
    """Like MiniMax H3's, it puts three tokens before the text for each picture."""

    def __init__(self, width=32):
        self.width, self.texts = width, []

    def tokenize(self, prompt, images=(), **_):
        self.texts.append(prompt)
        return len(self.texts) - 1, len(images)

    def encode_from_tokens_scheduled(self, tokens):
        number, pictures = tokens
        tags = torch.tensor([0] * 3 * pictures + [1] * 7)
        values = torch.where(tags == 0, -1.0, number)[None, :, None].repeat(1, 1, self.width)
        return [[values, {"minimax_token_tags": tags}]]


def timeline(lines, clip=None, **inputs):
    return run("DiffVFPromptTimeline", clip=clip or Clip(), timeline=lines, **inputs)


def h3_node(clip, frames):
    inputs = {"width": 64, "height": 64, "length": frames, "first_frame": IMAGE, "prompt": ""}
    return outputs("MiniMaxH3ImageToVideo", clip=clip, vae=Vae(24, 4, 16), **inputs)


def test_an_image_node_inside_a_later_span_points_to_keyframe():
    def span(image, **times):
        inputs = {**prompts(), "vae": WAN, **size(97, 1), "start_image": image}
        return run("DiffVFPromptSpan", conditioning=run("WanImageToVideo", **inputs), **times)

    positive = span(IMAGE, end_seconds=3.0) + span(IMAGE + 0.5, start_seconds=3.0)
    with pytest.raises(ValueError, match=r"span from 3 s has a picture of its own.*Keyframe"):
        sample(long_video(tiny("wan_i2v")), empty(25), positive)


def test_that_error_gives_a_time_that_was_typed_in_frames_as_seconds():
    def pictured(lines, image):
        inputs = {**prompts(), "positive": timeline(lines), "start_image": image}
        return run("WanImageToVideo", vae=WAN, **size(97, 1), **inputs)

    positive = pictured("0f-48f: 1", IMAGE) + pictured("48f: 2", IMAGE + 0.5)
    with pytest.raises(ValueError, match="span from 3 s has a picture of its own"):
        sample(long_video(tiny("wan_i2v")), empty(25), positive)


@each_method
@pytest.mark.parametrize("through", ["combine", "pictures"])
def test_a_timeline_gets_the_pictures_of_minimax(preset, through):
    own, latent = h3_node(clip := Clip(), 124)
    pictures = {"pictures": IMAGE} if through == "pictures" else {}
    positive = timeline("0s: a\n3s: b", clip, **pictures) + own
    model, calls = spied(long_video(tiny("minimax"), preset, 39))
    sample(model, latent, positive, steps=1)
    for call in calls:
        payload = call.conds["minimax_payload"]
        assert len(payload["keyframes"]) == (0 in call.slots)
        assert all(
            tags.tolist() == [0] * 3 + [1] * 7 for tags in payload["text_token_tags"].split(10)
        )


@each_method
@pytest.mark.parametrize("keep_cast", [False, True])
def test_minimax_cuts_where_one_of_its_clips_begins(preset, keep_cast, tmp_path):
    latent = run("EmptyMiniMaxH3LatentAV", width=64, height=64, length=158)
    model, calls = spied(long_video(tiny("minimax"), preset, 39))
    result = sample(model, latent, timeline("0s: a\n3s cut: b", keep_cast=keep_cast), steps=1)
    for call in calls:
        own = call.slots[5:] if max(call.slots) >= 20 > call.slots[0] else call.slots
        assert own == call.slots or (keep_cast and preset == "balanced")
        assert len({slot < 20 for slot in own}) == 1  # frame 68
        assert (call.slots[-1] - len(call.slots) + 1) % 5 == 0
    video, sound = result.unbind()
    assert sound.abs().amax((0, 1, 2)).min() > 0
    assert len(saved({"samples": video}, tmp_path, vaes.minimax()).pixels) == 158


@each_method
@pytest.mark.parametrize("frames", [56, 243])
def test_minimax_loops_with_its_sound(preset, frames, tmp_path):
    latent = run("EmptyMiniMaxH3LatentAV", width=64, height=64, length=frames)
    model, calls = spied(long_video(tiny("minimax"), preset, 39, loop=True))
    video, sound = sample(model, latent, steps=2).unbind()
    period, sound_period = video.shape[2] - 2, round((frames - 5) * 40 / 24)
    torch.testing.assert_close(video[:, :, period:], video[:, :, :2])
    torch.testing.assert_close(
        sound[..., sound_period:], sound[..., : sound.shape[3] - sound_period]
    )
    assert sound.abs().amax((0, 1, 2)).min() > 0
    assert len(calls) == 2 or any(
        pair == (period - 1, 0)
        for call in calls
        for pair in zip(call.slots, call.slots[1:], strict=False)
    )
    assert len(saved({"samples": video}, tmp_path, vaes.minimax()).pixels) == frames - 5


@pytest.mark.parametrize("keep_cast", [False, True])
def test_only_a_cut_that_keeps_the_cast_depends_on_the_shot_before(keep_cast):
    def second_shot(first_prompt):
        first = run("DiffVFPromptSpan", conditioning=text(first_prompt), end_seconds=3.0)
        flags = {"start_seconds": 3.0, "cut": True, "keep_cast": keep_cast}
        positive = first + run("DiffVFPromptSpan", conditioning=text(2), **flags)
        return sample(long_video(deep("wan"), window_frames=33), empty(26), positive)[:, :, 13:]

    assert torch.allclose(second_shot(0), second_shot(1), atol=1e-5) != keep_cast


def spoken(lines, frames):
    """The latents that read each prompt, by its text."""
    clip, (_, negative, latent) = Clip(64), with_sound(ltx(frames, 1, width=64), frames, 1)
    model, calls = spied(long_video(tiny("ltxav"), window_frames=0), lambda call: call.x)
    sample(model, latent, timeline(lines, clip, fade_seconds=0.0), negative, steps=1)
    read = {}
    for call in of_the_video(calls):
        numbers = call.conds["c_crossattn"][0, ::7, 0].int().tolist()
        for slot, shares in zip(call.slots, call.conds["diffvf_pass"].shares, strict=True):
            read.setdefault(clip.texts[numbers[min(shares)]], set()).add(slot)
    return {prompt: (min(slots), max(slots)) for prompt, slots in read.items()}


def test_a_line_is_given_only_the_time_that_it_takes_to_say():
    line = 'She says: "The old gods are silent." It rains.'
    assert spoken(f"0s: She waits.\n8s: {line}", 801) == {
        "She waits.": (0, 25),
        line: (26, 36),  # 3.5 s
        "She is silent. It rains.": (37, 100),
    }
    assert spoken(f"0s: She waits.\n8s: {line}", 401)[line] == (26, 50)  # the model sees it whole


@pytest.mark.parametrize(
    ("prompt", "afterward"),
    [
        ("He stops, and says: “I am not.” Robots march.", "He stops, and is silent. Robots march."),
        ('A girl WHISPERS to the dog "come here now"', "A girl is silent."),
        ("The man shouted, 'don't go there' and ran", "The man is silent. and ran"),
        ("A woman (S1) sings <d>[English] la la</d>", "A woman (S1) is silent."),
        ("She says 「come here」 and waves", "She is silent. and waves"),
        ("女孩轻声说：“我们回家吧。”天黑了", "女孩轻声沉默不语。天黑了"),
        ("少女が「おはよう」と言った。", "少女が黙っている。"),
        ("街道的招牌上写着「营业中」", None),
        ('The title "COMFYUI" appears', None),
        ("She says nothing. It's the dog's turn", None),
    ],
)
def test_speech_is_told_from_other_quotes(prompt, afterward):
    assert bool(spoken_seconds(prompt)) == bool(afterward)
    assert after_speaking(prompt) == (afterward or prompt)


@given(st.text(st.characters(blacklist_characters="\"'“«<「『")))
def test_a_prompt_without_quotes_has_no_line(prompt):
    assert not spoken_seconds(f"She says {prompt}")


@pytest.mark.parametrize(
    ("prompt", "seconds"),
    [
        ('She says "we should go home now".', 3.5),
        ("她说：“你好。”", 1.9),
        ("她说：「今天天气很好，我们一起去公园散步吧。」", 4.7),
        ("She says 「おはようございます」", 3.3),
        ("他问：“你用 ComfyUI 吗？”", 2.5),
    ],
)
def test_a_line_is_timed_by_its_words_or_characters(prompt, seconds):
    assert spoken_seconds(prompt) == pytest.approx(seconds)


@pytest.mark.parametrize(("seconds", "reported"), [(1, True), (4, False)])
def test_speech_that_ends_before_the_video_is_reported(seconds, reported, caplog):
    make = node("WanSoundImageToVideo", side=8, audio_encoder_output=speech(seconds, 25, 8))
    Scene("s2v", make).calls(long_video, 16)
    assert ("sound ends at 1.0 s, and the video at 3.8 s" in caplog.text) == reported
