"""Damaged inputs, and a search through them that goes on after a fault."""

import copy
import os
import time
import traceback

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from ctxgc.errors import Refused

# Processor time for each search. With none, it tries the same few examples each time.
SECONDS = float(os.environ.get("FUZZ_SECONDS") or 0)

ODD_TEXTS = [
    *("", " ", "\x00", "a\x00b", "\ud800", "a\udc00b", "\r\n", "²", "İß", "\ufdd0", "%_\\", "'\""),
    *("-1", "0", "1e999", "nan", "9" * 30, "9" * 5_000, "x" * 300, "[" * 2_000, '{"a": NaN}'),
    *("0001-01-01T00:00:00+23:00", "9999-12-31", "http://[", "data:image/png;base64,=", "```"),
]
ODD_VALUES = [
    *ODD_TEXTS,
    *(None, True, 0, -1, 1.5, 2**31, 2**63, -(10**30), 10**400, 1e308, float("inf"), float("nan")),
    *([], {}, [None], [[]], [{}], ["a"], [1], {"a": 1}, {"type": []}, {"\x00": 1}, {"\ud800": 1}),
]


def _places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@st.composite
def damaged(draw, samples):
    """One of the JSON values, with a few places dropped, made odd, or filled from another place."""
    whole, random = (
        copy.deepcopy(draw(st.sampled_from(samples))),
        draw(st.randoms(use_true_random=True)),
    )
    for _ in range(random.choice([1, 1, 2, 3])):
        if not (places := list(_places(whole))):
            break
        (holder, key), (other, its) = random.choice(places), random.choice(places)
        if (how := random.random()) < 0.15:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(other[its] if how < 0.3 else random.choice(ODD_VALUES))
    return whole


@st.composite
def spliced(draw, samples):
    """One of the texts or byte strings, with a few stretches cut, repeated or made odd."""
    text, random = draw(st.sampled_from(samples)), draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 3)):
        odd = random.choice([*ODD_TEXTS, *'[]{}",:\n\\#'])
        if isinstance(text, bytes):
            odd = random.choice([odd.encode(errors="surrogatepass"), random.randbytes(1)])
        start, source = (random.randint(0, len(text)) for _ in range(2))
        end = start + random.choice([0, 1, len(odd), 20, len(text)])
        text = text[:start] + random.choice([odd, odd, odd[:0], text[source:][:40]]) + text[end:]
    return text


def search(inputs, use, share=1):
    """Fails with the shortest input for each place that raises anything but a refusal."""
    faults, tried = {}, 0

    @settings(
        max_examples=100 if SECONDS else 20,
        derandomize=not SECONDS,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(inputs)
    def attempt(value):
        nonlocal tried
        tried += 1
        try:
            use(copy.deepcopy(value))
        except Refused:
            pass
        except Exception as error:
            faults.setdefault(where(error), []).append(f"{error!a:.200}\n  from {value!a:.3000}")

    until = time.process_time() + SECONDS * share
    attempt()
    while time.process_time() < until:
        attempt()
    print(f"{tried:,} inputs")
    assert not faults, "\n".join(f"{at}: {min(seen, key=len)}" for at, seen in faults.items())


def where(error):
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((f for f in reversed(frames) if "/ctxgc/" in f.filename), frames[-1])
    return f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
