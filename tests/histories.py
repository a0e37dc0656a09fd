"""Hypothesis strategies for messages, including those that no provider would accept."""

import json

from hypothesis import strategies as st

from tests import items
from tests.build import assistant, filler, result, system, user

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

_seeds = st.integers(0, 10_000)
_odd = st.sampled_from(["", " ", "a\x00b", "half \ud83d", "<|endoftext|>", "你好世界" * 40, "ok"])
_plain = st.builds(filler, st.sampled_from([3, 30, 30, 120, 120, 400, 2500]), _seeds)
_named = st.builds(lambda t, n: f"see src/file_{n}.py and INV-{n + 10000}\n{t}", _plain, _seeds)
_fenced = st.builds(lambda a, b: f"{a}\n\n```python\n{b}\n```\n\nDone.", _plain, _named)
texts = st.one_of(_plain, _named, _named, _fenced, _odd)
_ids = st.sampled_from(["c1", "c2", "c3", "a.b"])
_unknown = st.sampled_from([{}, {}, {"x_trace": {"span": [1, None]}}])


@st.composite
def _openai_round(draw):
    ids = draw(st.lists(_ids, min_size=1, max_size=3))
    calls = [
        {"id": id, "type": "function", "function": {"name": "bash", "arguments": draw(_arguments)}}
        | draw(_unknown)
        for id in ids
    ]
    message = assistant(draw(st.none() | texts), *calls)
    if draw(st.booleans()):
        message["reasoning_content"] = draw(texts)
    return [message, *(result(id, draw(texts)) for id in draw(_answered(ids)))]


@st.composite
def _anthropic_round(draw):
    ids = draw(st.lists(_ids, min_size=1, max_size=2))
    content = [{"type": "text", "text": draw(texts)}] if draw(st.booleans()) else []
    content += [
        {"type": "tool_use", "id": id, "name": "bash", "input": {"command": draw(texts)}}
        for id in ids
    ]
    answers = [
        {"type": "tool_result", "tool_use_id": id, "content": draw(texts | _result_blocks)}
        for id in draw(_answered(ids))
    ]
    answers += draw(st.lists(st.builds(lambda t: {"type": "text", "text": t}, texts), max_size=1))
    return [assistant(content), *([user(draw(st.permutations(answers)))] if answers else [])]


@st.composite
def _responses_round(draw):
    n = draw(_seeds)
    kinds = [
        items.calls(n, name="bash", arguments=draw(_arguments)) | draw(_unknown),
        items.calls(n, "custom_tool_call", name="patch", input=draw(texts)),
        items.calls(n, "shell_call", action={"commands": ["ls"]}),
    ]
    calls = draw(st.lists(st.sampled_from(kinds), max_size=3))
    search = {"type": "web_search_call", "id": f"ws_rs_{n}", "action": {"query": "why"}}
    others = [items.says(n, draw(texts), "And more."), search, {"type": "unheard_of", "of": [n]}]
    reply = [items.reasoning(n, draw(st.sampled_from(["", "Hmm."])))]
    reply += [*draw(st.lists(st.sampled_from(others), max_size=2)), *calls]
    answers = []
    for call in draw(st.just(calls) | st.lists(st.sampled_from(kinds), max_size=2)):
        text = draw(texts)
        listed = {"stdout": text, "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
        answers.append(items.output(call, [listed] if call["type"] == "shell_call" else text))
    return [*reply, *answers]


def _answered(ids):
    return st.one_of(st.just(ids), st.just(ids), st.permutations(ids), st.lists(_ids, max_size=3))


_arguments = st.one_of(
    texts.map(lambda text: json.dumps({"command": text})),
    st.sampled_from(["", "{}", '{"cut": "off', "[1]"]),
)
_image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
IMAGE_URL = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
_result_blocks = texts.map(lambda text: [{"type": "text", "text": text}, _image])


def _said(image):
    return st.one_of(
        texts.map(lambda text: [user(text)]),
        texts.map(lambda text: [assistant(text)]),
        st.builds(lambda a, b: [assistant(a), user(b)], texts, texts),
        texts.map(lambda text: [user([{"type": "text", "text": text}, image])]),
    )


openai_steps = st.one_of(
    _openai_round(),
    _openai_round(),
    _said(IMAGE_URL),
    st.builds(lambda id, text: [result(id, text)], _ids, texts),
    st.just([system("Keep answers short.")]),
)
anthropic_steps = st.one_of(_anthropic_round(), _said(_image))
_input_image = {"type": "input_image", "image_url": IMAGE_URL["image_url"]["url"], "detail": "auto"}
responses_steps = st.one_of(
    _responses_round(),
    _responses_round(),
    texts.map(lambda text: [user(text)]),
    st.builds(lambda a, b: [assistant(a), user(b)], texts, texts),
    texts.map(lambda text: [user([{"type": "input_text", "text": text}, _input_image])]),
    st.just([{"role": "developer", "content": "Keep answers short."}]),
)

policies = st.fixed_dictionaries(
    {},
    optional={
        "keep_last_n_messages": st.sampled_from([0, 2, 10]),
        "trigger_tokens": st.sampled_from([500, 1500]),
        "trigger_messages": st.just(8),
        "ledger": st.booleans(),
        "inband_metadata": st.booleans(),
        "consolidated_index": st.booleans(),
        "instructions": st.booleans(),
        "max_depth_text": st.sampled_from([3, 108]),
        "max_depth_tool_call": st.sampled_from([1, 8]),
    },
)
