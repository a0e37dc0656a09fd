"""What the lab is asked to compare, made ready for the engine. Nothing here writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ctxgc.engine.heap import Heap
from ctxgc.engine.lab.recording import Recording
from ctxgc.engine.lab.scoring import Outcome
from ctxgc.engine.lab.trials import Contender, Subject, contenders, run_trial
from ctxgc.engine.limits import Model, limits_for
from ctxgc.engine.policy import READ_ONLY, Policy, read_policy
from ctxgc.engine.prices import FREE, Prices
from ctxgc.engine.prose import shorten
from ctxgc.engine.values import LIVE, Coverage, Message, State
from ctxgc.errors import BadInput
from ctxgc.formats.envelope import declared_read_only
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.render import count_tools
from ctxgc.formats.values import Conversation, Json
from ctxgc.llm.catalogue import find_model, prices_of
from ctxgc.llm.failures import Permanent
from ctxgc.models import Session
from ctxgc.queries.endpoints import endpoint_for, model_for, stated_prices
from ctxgc.queries.heap import model_of
from ctxgc.queries.history import read_history
from ctxgc.queries.lookups import get_policy


@dataclass(frozen=True, slots=True)
class History:
    """A conversation to replay, from a session or from a file."""

    title: str
    messages: Sequence[Message]
    model: Model
    tools: Sequence[Json]
    session: str = ""
    budget: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def heap(self, settings: Mapping[str, Any], budget: int | None) -> Heap:
        """Empty, to replay it into."""
        policy = read_policy(settings, self.overrides)
        limits = limits_for(self.model, policy, budget or self.budget)
        tools = count_tools(self.tools, self.model.meter)
        hints = declared_read_only(self.tools)
        return Heap(policy, limits, self.model, tool_tokens=tools, declared_read_only=hints)


def history_in(conversation: Conversation, title: str) -> History:
    model = replace(find_model(conversation.model), reply_tokens=conversation.reply_tokens)
    messages = [received.message for received in conversation.messages]
    return History(title, messages, model, conversation.tools)


def history_of(session: Session) -> History:
    """As edited, but with no pins or prunes: they were made with hindsight."""
    fresh: dict[str, Any] = {"state": State.AUTO, "placement": LIVE, "coverage": Coverage.NONE}
    messages = [
        replace(each.message, parts=tuple(replace(part, **fresh) for part in each.message.parts))
        for each in read_history(session, revised=True)
    ]
    model = replace(model_of(session), ceiling=0)
    return History(
        str(session), messages, model, session.tools, session.id, session.budget, session.overrides
    )


@dataclass(frozen=True, slots=True)
class Comparison:
    policies: Mapping[str, Mapping[str, Any]]  # each with its settings
    budgets: Sequence[int] = ()
    prices: str = ""  # a model whose prices stand in for each conversation's own
    summarizer_prices: str = ""  # and one for each policy's summarizer

    @property
    def contenders(self) -> list[Contender]:
        return contenders(self.policies, self.budgets)

    def subject(self, history: History) -> Subject:
        tools = dumps(history.tools) if history.tools else ""
        # What one policy knows about a tool holds for all, so they answer for the same actions.
        policies = (read_policy(each, history.overrides) for each in self.policies.values())
        read_only = sorted({*READ_ONLY, *(name for each in policies for name in each.read_only)})
        hints = declared_read_only(history.tools)
        recording = Recording(history.messages, history.model, tools, hints, read_only)
        prices = prices_of(self.prices or history.model.name)
        return Subject(recording, prices, history.budget, history.overrides)

    def trials(
        self, subject: Subject, on_turn: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[Contender, Outcome]]:
        for contender in self.contenders:
            policy = read_policy(self.policies.get(contender.policy, {}), subject.overrides)
            yield contender, run_trial(subject, contender, policy, self._paid(policy), on_turn)

    def notes(self, prices: Iterable[Prices]) -> list[str]:
        """What the money is reckoned by, given the prices of the conversations."""
        policies = map(read_policy, self.policies.values())
        summarizers = dict.fromkeys(self._paid(policy) for policy in policies if policy.enabled)
        return [*map(_input_note, dict.fromkeys(prices)), *map(_summarizer_note, summarizers)]

    def _paid(self, policy: Policy) -> Prices:
        """The prices of the summarizer that the policy would use."""
        if self.summarizer_prices:
            return prices_of(self.summarizer_prices)
        try:
            endpoint = endpoint_for(policy)
        except Permanent as error:
            raise BadInput(str(error)) from None
        if endpoint is None:
            return FREE
        model = model_for(endpoint, policy)
        return stated_prices(endpoint, model) or prices_of(model)


def comparison(
    policies: Iterable[str], budgets: Sequence[int], prices: str = "", summarizer_prices: str = ""
) -> Comparison:
    for name in filter(None, (prices, summarizer_prices)):
        if prices_of(name).assumed:
            raise BadInput(f"no prices are known for the model {shorten(name, 64)!r}")
    settings = {name: get_policy(name).settings for name in policies}
    return Comparison(settings, sorted(set(budgets)), prices, summarizer_prices)


def _input_note(prices: Prices) -> str:
    rates = prices.tiers[0]
    if prices.assumed:
        return (
            "Where the model or its price is unknown, input is assumed to cost"
            f" {_price(rates.input)} a million tokens, a cache read {rates.read:g} of that and a"
            f" write {rates.write:g}: go by the ratios, not the dollars."
        )
    said = f"{prices.model}: {_price(rates.input)} a million input tokens"
    if rates.read is None:
        said += ", with no prompt cache"
    else:
        write = "no charge to write" if rates.write is None else f"{_price(rates.write)} to write"
        said += f", {_price(rates.read)} to read the cache and {write} it"
        said += f", from {prices.smallest_cached:,} tokens"
    longer = (
        f"; {_price(tier.input)} in requests over {tier.above:,}" for tier in prices.tiers[1:]
    )
    return f"{said}{''.join(longer)}."


def _summarizer_note(prices: Prices) -> str:
    if prices is FREE:
        return "Summaries by the built-in summarizer cost nothing."
    rates = prices.tiers[0]
    return (
        f"Summaries by {prices.model or 'a model with no known price'} are estimated at"
        f" {_price(rates.input)} a million tokens in and {_price(rates.output)} out."
    )


def _price(dollars: float) -> str:
    return f"${dollars:.2f}" if round(dollars, 2) == dollars and dollars % 1 else f"${dollars:g}"
