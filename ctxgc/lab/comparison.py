"""Prepare conversations, policies and prices for a comparison in the lab."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ctxgc.engine.heap import Heap
from ctxgc.engine.limits import ModelInfo, limits_for
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.policy import READ_ONLY_TOOLS, Policy, read_policy
from ctxgc.engine.prices import FREE_PRICES, Prices
from ctxgc.engine.stubs import as_masked
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import LIVE, Coverage, Kind, Message, Part, Reason, State
from ctxgc.errors import BadInput
from ctxgc.formats.render import count_tools, tools_text, with_loaded_tools
from ctxgc.formats.request_fields import declared_read_only
from ctxgc.formats.values import Json, ParsedConversation
from ctxgc.lab.scoring.recording import Recording
from ctxgc.lab.scoring.scores import TrialOutcome
from ctxgc.lab.scoring.trials import Contender, TrialInput, contenders, run_trial
from ctxgc.llm.catalogue import find_model, model_prices
from ctxgc.llm.failures import PermanentFailure
from ctxgc.models import Session
from ctxgc.sessions.heap import model_of
from ctxgc.sessions.history import read_history
from ctxgc.sessions.lookups import get_policy
from ctxgc.summaries.endpoints import endpoint_for, endpoint_prices, summarizer_model


@dataclass(frozen=True, slots=True)
class ReplayInput:
    """A conversation to replay, from a session or from a file."""

    title: str
    messages: Sequence[Message]
    model: ModelInfo
    tools: Sequence[Json]
    session: str = ""
    budget: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def heap(self, settings: Mapping[str, Any], budget: int | None) -> Heap:
        """An empty heap to replay the conversation into."""
        policy = read_policy(settings, self.overrides)
        limits = limits_for(self.model, policy, budget or self.budget)
        tools = count_tools(self.tools, self.model.meter)
        hints = declared_read_only(self.tools)
        return Heap(policy, limits, self.model, tool_tokens=tools, declared_read_only=hints)


def replay_input_from_file(conversation: ParsedConversation, title: str) -> ReplayInput:
    model = replace(find_model(conversation.model), reply_tokens=conversation.reply_tokens)
    tools = conversation.tools
    messages = [with_loaded_tools(r.message, tools, model.meter) for r in conversation.messages]
    return ReplayInput(title, messages, model, tools)


def replay_input_from_session(session: Session, *, hide_pruned: bool = False) -> ReplayInput:
    """The history with its edits, but without pins or prunes: those were made with hindsight.

    What leaves the machine needs `hide_pruned`, which puts a stub in each pruned part's place.
    """
    reset: dict[str, Any] = {"state": State.AUTO, "placement": LIVE, "coverage": Coverage.NONE}
    messages = []
    for each in read_history(session, revised=True):
        parts = _without_pruned(each.message.parts) if hide_pruned else each.message.parts
        messages.append(replace(each.message, parts=tuple(replace(p, **reset) for p in parts)))
    model = replace(model_of(session), ceiling=0)
    return ReplayInput(
        str(session), messages, model, session.tools, session.id, session.budget, session.overrides
    )


def _without_pruned(parts: Iterable[Part]) -> Iterator[Part]:
    for part in parts:
        if part.state is not State.PRUNED:
            yield part
        elif part.kind is not Kind.THOUGHT:
            kind = part.kind if part.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT) else Kind.TEXT
            bare = Part(kind, block=part.block, tool=part.tool, call_id=part.call_id, id=part.id)
            yield replace(bare, text=as_masked(bare, TokenMeter(), Reason.PRUNED).stub)


@dataclass(frozen=True, slots=True)
class Comparison:
    policies: Mapping[str, Mapping[str, Any]]  # name -> settings
    budgets: Sequence[int] = ()
    prices: str = ""  # a model whose prices replace each conversation's own
    summarizer_prices: str = ""  # the same, for each policy's summarizer

    @property
    def contenders(self) -> list[Contender]:
        return contenders(self.policies, self.budgets)

    def subject(self, history: ReplayInput) -> TrialInput:
        tools = tools_text(history.tools)
        # A tool that any policy calls read-only is so for all, so that all are scored alike.
        policies = (read_policy(each, history.overrides) for each in self.policies.values())
        read_only = sorted(
            {*READ_ONLY_TOOLS, *(name for each in policies for name in each.read_only)}
        )
        hints = declared_read_only(history.tools)
        recording = Recording(history.messages, history.model, tools, hints, read_only)
        prices = model_prices(self.prices or history.model.name)
        return TrialInput(recording, prices, history.budget, history.overrides)

    def trials(
        self, subject: TrialInput, on_turn: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Contender, TrialOutcome]]:
        for contender in self.contenders:
            policy = read_policy(self.policies.get(contender.policy, {}), subject.overrides)
            prices = self._summary_prices(policy)
            yield contender, run_trial(subject, contender, policy, prices, on_turn)

    def notes(self, prices: Iterable[Prices]) -> list[str]:
        """Sentences that state which prices the costs are based on."""
        policies = map(read_policy, self.policies.values())
        summarizers = dict.fromkeys(self._summary_prices(p) for p in policies if p.enabled)
        return [*map(_input_note, dict.fromkeys(prices)), *map(_summarizer_note, summarizers)]

    def _summary_prices(self, policy: Policy) -> Prices:
        if self.summarizer_prices:
            return model_prices(self.summarizer_prices)
        try:
            endpoint = endpoint_for(policy)
        except PermanentFailure as error:
            raise BadInput(str(error)) from None
        if endpoint is None:
            return FREE_PRICES
        model = summarizer_model(endpoint, policy)
        return endpoint_prices(endpoint, model) or model_prices(model)


def build_comparison(
    policies: Iterable[str], budgets: Sequence[int], prices: str = "", summarizer_prices: str = ""
) -> Comparison:
    for name in filter(None, (prices, summarizer_prices)):
        if model_prices(name).assumed:
            raise BadInput(f"no prices are known for the model {shorten(name, 64)!r}")
    settings = {name: get_policy(name).settings for name in policies}
    return Comparison(settings, sorted(set(budgets)), prices, summarizer_prices)


def _input_note(prices: Prices) -> str:
    rates = prices.tiers[0]
    if prices.assumed:
        return (
            "Where the model or its price is unknown, input is assumed to cost"
            f" {_format_price(rates.input)} a million tokens, a cache read {rates.read:g} of that"
            f" and a write {rates.write:g}: go by the ratios, not the dollars."
        )
    note = f"{prices.model}: {_format_price(rates.input)} a million input tokens"
    if rates.read is None:
        note += ", with no prompt cache"
    else:
        write = "no charge" if rates.write is None else _format_price(rates.write)
        note += f", {_format_price(rates.read)} to read the cache and {write} to write it"
        note += f", from {prices.min_cached_tokens:,} tokens"
    for tier in prices.tiers[1:]:
        note += f"; {_format_price(tier.input)} in requests over {tier.above:,}"
    return f"{note}."


def _summarizer_note(prices: Prices) -> str:
    if prices is FREE_PRICES:
        return "Summaries by the built-in summarizer cost nothing."
    rates = prices.tiers[0]
    return (
        f"Summaries by {prices.model or 'a model with no known price'} are estimated at"
        f" {_format_price(rates.input)} a million tokens in and {_format_price(rates.output)} out."
    )


def _format_price(dollars: float) -> str:
    return f"${dollars:.2f}" if round(dollars, 2) == dollars and dollars % 1 else f"${dollars:g}"
