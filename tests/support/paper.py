"""The paper's equations, written out plainly. It shares no code with the pack.

A video is a list of latents, and `step(clip, sigma, next_sigma)` is one Euler step on such a list.
"""

import math


def hybrid_noise(eps, U, w):
    N = math.ceil(len(eps) / U)
    Z = eps[:U]
    for n in range(1, N):
        fresh = eps[n * U : (n + 1) * U]
        clip = [
            math.sqrt(1 - w) * eps[k] + math.sqrt(w) * fresh[k] for k in range(len(fresh))
        ]  # (1)
        for i in range(len(clip)):
            a, b = divmod(i, N)
            group = min(N, len(clip) - a * N)
            Z.append(clip[(b + n) % group + a * N])  # (2)
    return Z


def local_path(Z, U, step, weighted=True):
    starts = [*range(0, len(Z) - U, U // 2), len(Z) - U]
    denoised = {start: step(Z[start : start + U]) for start in starts}  # (3)
    result = []
    for i in range(len(Z)):
        holders = [j for j in starts if j <= i < j + U]
        m = {j: (U + 1) / 2 - abs(j + (U - 1) / 2 - i) if weighted else 1 for j in holders}
        result.append(sum(m[j] * denoised[j][i - j] for j in holders) / sum(m.values()))  # (4), (5)
    return result


def global_path(Z, U, step):
    N = math.ceil(len(Z) / U)
    result = [None] * len(Z)
    for n in range(N):
        for k, latent in enumerate(step([Z[i] for i in range(n, len(Z), N)])):  # (6)
            result[n + k * N] = latent  # (7)
    return result


def curve(t, T, exponent):
    return (0.5 * (1 + math.cos(math.pi * (T - t) / T))) ** exponent


def diff_vf_step(Z, U, step, t, T, alpha, c_s, dilate):
    local = local_path(Z, U, step)
    if not dilate:
        return local
    c = alpha * curve(t, T, c_s)  # (9)
    return [(1 - c) * a + c * b for a, b in zip(local, global_path(Z, U, step), strict=True)]  # (8)


def skip_residual(Z, noised_input, t, T, c_r):
    c = curve(t, T, c_r)
    return [(1 - c) * a + c * b for a, b in zip(Z, noised_input, strict=True)]  # (10)
