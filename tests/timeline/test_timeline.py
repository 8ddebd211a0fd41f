"""Prompts over time, cuts and loops, as the model receives them."""

import pytest
import torch
from support.models import empty, text, tiny
from support.running import (
    dilated,
    long_video,
    of_the_video,
    passes,
    sample,
    spied,
    windowed,
    windows,
)

from lab.host import run

FPS = 16  # so a second is four latents


def prompt(value, **extras):
    return [[torch.full((1, 7, 32), float(value)), extras]]


def span(value, start, end=0.0, fade=0.0, **inputs):
    times = {"start_seconds": start, "end_seconds": end, "fade_seconds": fade}
    return run("DiffVFPromptSpan", conditioning=prompt(value), fps=FPS, **times, **inputs)


def combined(first, *others):
    for other in others:
        first = run("ConditioningCombine", conditioning_1=first, conditioning_2=other)
    return first


def names_its_prompt(seen):
    if order := seen.conds.get("diffvf_pass"):  # test_bands_exact.py checks that attention obeys it
        values = seen.conds["c_crossattn"][:, :: order.prompts[0], 0]
        mixes = [sum(share * values[:, n] for n, share in own.items()) for own in order.shares]
        return torch.stack(mixes, 1)[:, None, :, None, None].expand_as(seen.x)
    values = seen.conds["c_crossattn"][:, 0, 0]
    return values.view(-1, 1, 1, 1, 1).expand_as(seen.x)


def prompts_heard(model, positive, latents=25, **inputs):
    """Each latent's mix of prompts, from a model that answers with its prompt's number."""
    model, calls = spied(model, names_its_prompt)
    result = sample(model, empty(latents), positive, **inputs)
    return model.model.process_latent_in(result)[0, 0, :, 0, 0].tolist(), calls


THREE = (1, 0, 2), (2, 2, 4), (3, 4)


@pytest.mark.parametrize(
    "patch",
    [
        windows,
        long_video,
        windowed,
        lambda model: long_video(model, "paper"),
        lambda model: dilated(windows(model)),
    ],
)
@pytest.mark.parametrize("steps", [1, 2, 5])
def test_each_latent_hears_only_its_own_prompt_on_every_step(wan, patch, steps):
    heard, _ = prompts_heard(patch(wan), combined(*(span(*row) for row in THREE)), steps=steps)
    assert heard == pytest.approx([1] * 9 + [2] * 8 + [3] * 8, abs=1e-3)


def test_a_crossfade_is_a_ramp_of_the_given_length(wan):
    heard, _ = prompts_heard(long_video(wan), combined(span(0, 0, 3, fade=1), span(8, 3, fade=1)))
    assert heard == pytest.approx([0] * 11 + [1, 3, 5, 7] + [8] * 10, abs=1e-3)


def test_spans_apply_to_a_video_that_fits_one_window(wan):
    heard, _ = prompts_heard(long_video(wan), combined(span(1, 0, 0.5), span(2, 0.5)), latents=5)
    assert heard == pytest.approx([1, 1, 1, 2, 2], abs=1e-3)


def test_an_unspanned_prompt_fills_the_gaps_and_overlapping_spans_mix(wan):
    heard, _ = prompts_heard(long_video(wan), combined(prompt(9), span(1, 1, 3), span(2, 2, 4)))
    assert heard == pytest.approx([9] * 5 + [1] * 4 + [1.5] * 4 + [2] * 4 + [9] * 8, abs=1e-3)


def test_the_negative_prompt_may_have_spans_of_its_own(wan):
    negative = combined(span(0, 0, 3), span(1, 3))
    positive = combined(span(2, 0, 1), span(4, 1))
    heard, _ = prompts_heard(long_video(wan), positive, negative=negative, cfg=2.0)
    assert heard == pytest.approx([4] * 5 + [8] * 8 + [7] * 12, abs=1e-3)


def test_extra_calls_go_only_to_the_transitions(wan):
    model = windowed(wan, window_frames=33)
    for latents in (40, 200):
        _, plain = prompts_heard(model, prompt(1), latents, steps=1)
        _, timed = prompts_heard(
            model, combined(span(1, 0, 4, fade=0.5), span(2, 4, fade=0.5)), latents, steps=1
        )
        assert len(timed) - len(plain) <= 1
        assert all(len(call.x) == 1 for call in timed)


@pytest.mark.parametrize("cut", [False, True])
def test_in_bands_eight_prompts_cost_no_more_latents_than_one_but_for_a_lead_in(wan, cut):
    eight = combined(*(span(n, n, n + 1, fade=0.5, cut=cut) for n in range(8)))
    _, calls = prompts_heard(long_video(wan, window_frames=33), eight, 33, steps=1)
    assert sum(len(call.slots) for call in of_the_video(calls)) == 33 + 7 * cut


def test_spans_that_differ_in_more_than_text_get_passes_of_their_own(caplog):
    def with_image(value, start, end):
        image = {"concat_latent_image": torch.full((1, 16, 25, 4, 4), float(value))}
        return run(
            "DiffVFPromptSpan",
            conditioning=prompt(value, **image),
            start_seconds=start,
            end_seconds=end,
            fade_seconds=0.0,
        )

    model = long_video(tiny("wan_i2v"))
    heard, calls = prompts_heard(model, combined(with_image(1, 0, 3), with_image(2, 3, 0)), steps=1)
    assert heard == pytest.approx([1] * 13 + [2] * 12, abs=1e-3)
    images = [
        model.model.process_latent_out(call.conds["c_concat"][:, 4:]).mean()
        for call in of_the_video(calls)
    ]
    assert images == pytest.approx([1, 2], abs=1e-3)
    assert "differ in more than their text" in caplog.text


def test_spans_keep_a_start_image():
    image = {
        "concat_latent_image": torch.arange(25.0)
        .view(1, 1, 25, 1, 1)
        .expand(1, 16, 25, 4, 4)
        .clone()
    }
    spans = [
        run("DiffVFPromptSpan", conditioning=text(0, **image), start_seconds=start, end_seconds=end)
        for start, end in ((0, 3), (3, 0))
    ]
    model, calls = spied(long_video(tiny("wan_i2v")))
    sample(model, empty(25), combined(*spans), steps=1)
    for call in calls:
        tags = model.model.process_latent_out(call.conds["c_concat"][:, 4:])[0, 0, :, 0, 0]
        assert tags.tolist() == pytest.approx(call.slots, abs=1e-3)


@pytest.mark.parametrize("patch", [long_video, windowed, lambda model: long_video(model, "paper")])
def test_nothing_crosses_a_cut(wan, patch):
    def shots(first):
        return sample(
            patch(wan),
            empty(25),
            combined(span(first, 0, 3, fade=1), span(0.5, 3, fade=1, cut=True)),
            steps=5,
        )

    one, other = shots(0.1), shots(-0.7)
    torch.testing.assert_close(one[:, :, 13:], other[:, :, 13:], atol=1e-5, rtol=0)
    assert not torch.allclose(one[:, :, 12], other[:, :, 12], atol=1e-2)


@pytest.mark.parametrize(
    ("spans", "message"),
    [
        ([(1, 0, 2), (2, 3)], r"No positive prompt covers 2\.06 s to 3\.06 s"),
        ([(1, 1)], r"No positive prompt covers 0\.00 s to 1\.06 s"),
        ([(1, 0), (2, 9)], r"starts at 9 s, but the video ends at 6\.06 s \(97 frames at 16 fps\)"),
        ([(1, 0), (2, 2, 2.05)], "shorter than one latent"),
    ],
)
def test_a_timeline_that_does_not_fit_the_video(wan, spans, message):
    with passes(wan) as shapes, pytest.raises(ValueError, match=message):
        sample(long_video(wan), empty(25), combined(*(span(*row) for row in spans)))
    assert not shapes


def test_a_span_that_ends_before_it_starts():
    with pytest.raises(ValueError, match="ends at 1 s, which is not after its start at 2 s"):
        span(1, 2, 1)


def test_spans_are_not_silently_averaged_by_an_unpatched_model(wan):
    with passes(wan) as shapes, pytest.raises(ValueError, match="no Diff-VF node"):
        sample(wan, empty(5), combined(span(1, 0, 0.5), span(2, 0.5)))
    assert not shapes


class NumberReader:
    def tokenize(self, words):
        self.read = [*getattr(self, "read", []), words]
        return words.split()[-1]

    def encode_from_tokens_scheduled(self, number):
        return prompt(number)


def test_the_timeline_node_builds_the_same_spans(wan):
    clip = NumberReader()
    timeline = "0s: take 1\r\n\r\n0:02 take 2\r\n64F CUT: take 3"
    typed = run(
        "DiffVFPromptTimeline", clip=clip, timeline=timeline, prefix="a dog,\n", fade_seconds=1.0
    )
    wired = combined(span(1, 0, 2, 1), span(2, 2, 4, 1), span(3, 4, fade=1, cut=True))
    assert torch.equal(*(sample(long_video(wan), empty(25), conds) for conds in (typed, wired)))
    assert clip.read == ["a dog, take 1", "a dog, take 2", "a dog, take 3"]


@pytest.mark.parametrize("latents", [4, 5, 17])
def test_a_loop_runs_from_the_last_latent_into_the_second(wan, latents):
    model, calls = spied(windowed(wan, loop=True))
    assert sample(model, empty(latents), steps=1).isfinite().all()
    crossings = [call.slots for call in calls if latents - 1 in call.slots[:-1]]
    assert crossings
    assert all(slots[slots.index(latents - 1) + 1] == 1 for slots in crossings)
    assert not any(0 in call.slots[1:] for call in calls)


def test_a_loop_of_two_latents_is_refused(wan):
    with pytest.raises(ValueError, match="cannot loop 5 frames"):
        sample(long_video(wan, loop=True), empty(2))


def test_a_loop_mixes_the_last_prompt_into_the_first_only_at_the_join(wan):
    heard, _ = prompts_heard(windows(wan, 33, loop=True), combined(span(0, 0, 3), span(8, 3)))
    assert heard[2:] == pytest.approx([0] * 11 + [8] * 12, abs=1e-3)


def test_so_does_a_loop_whose_spans_need_passes_of_their_own(wan):
    def guided(value, start, end):
        inputs = {"start_seconds": start, "end_seconds": end, "fade_seconds": 0.0}
        return run("DiffVFPromptSpan", conditioning=prompt(value, guidance=float(value)), **inputs)

    model = long_video(wan, window_frames=33, loop=True)
    heard, _ = prompts_heard(model, combined(guided(0, 0, 3), guided(8, 3, 0)))
    assert heard[2:] == pytest.approx([0] * 11 + [8] * 12, abs=1e-3)


def test_long_videos_loop_survives_a_separate_window_node(wan):
    both, alone = long_video(windows(wan), loop=True), long_video(windows(wan, loop=True))
    assert torch.equal(sample(both, empty(12)), sample(alone, empty(12)))


@pytest.mark.parametrize(
    ("name", "extras", "fps"), [("wan", {}, 16), ("hv", {}, 24), ("hv", {"frame_rate": 12.0}, 12)]
)
def test_seconds_are_counted_at_the_videos_own_rate_unless_one_is_typed(name, extras, fps, caplog):
    caplog.set_level("INFO")

    def first_latent_of_the_second_prompt(typed):
        timeline = run(
            "DiffVFPromptTimeline",
            clip=NumberReader(),
            timeline="0s: take 0\n2s: take 1",
            fps=typed,
            fade_seconds=0.0,
        )
        positive = [
            [own, {**more, **extras, "pooled_output": torch.zeros(1, 8)}] for own, more in timeline
        ]
        return [
            round(value) for value in prompts_heard(windows(tiny(name)), positive, steps=1)[0]
        ].index(1)

    assert first_latent_of_the_second_prompt(0.0) == fps // 2 + 1
    assert f"97 frames ({97 / fps:.1f} s)" in caplog.text
    assert first_latent_of_the_second_prompt(16.0) == 9


def test_a_prompt_just_before_the_end_gets_the_last_latent(wan):
    heard, _ = prompts_heard(long_video(wan), combined(span(1, 0, 6), span(2, 6)))
    assert heard == pytest.approx([1] * 24 + [2], abs=1e-3)
