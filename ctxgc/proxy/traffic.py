"""The requests that have come from a token, or for a session."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from ctxgc.engine.pressure import Health
from ctxgc.models import Exchange, Session, Token
from ctxgc.models.expired import EXCHANGE_SUMS, lifetime_totals
from ctxgc.sessions.payload import next_payload

# A fault or a retry is shown until this many newer requests have arrived.
RECENT_REQUESTS = 10


@dataclass(frozen=True, slots=True)
class TokenActivity:
    """A token's most recent use."""

    token: Token
    time: datetime | None
    exchange: Exchange | None  # if it came through the proxy
    session: Session | None

    @property
    def failed_status(self) -> int:
        """The status of the request, if ctxgc or the provider refused it."""
        status = self.exchange.status if self.exchange else self.token.refused_status
        return status if status >= 400 else 0

    @property
    def budget_advice(self) -> str:
        cramped = self.session and self.session.health == Health.CANNOT_FIT
        return next_payload(self.session.id).advice if self.session and cramped else ""

    @property
    def stamp(self) -> str:
        time = self.time.timestamp() if self.time else ""
        return f"{time}-{self.session.id if self.session else ''}"


@dataclass(frozen=True, slots=True)
class ObserveModeTotals:
    """Totals over the successful requests that observe mode forwarded unchanged."""

    requests: int
    history: int
    payload: int

    @property
    def saved(self) -> int:
        return max(0, self.history - self.payload)

    @property
    def percent(self) -> int:
        return round(100 * self.saved / max(1, self.history))


@dataclass(frozen=True, slots=True)
class Traffic:
    newest: Exchange | None
    faulty: Exchange | None
    retried: Exchange | None
    observation: ObserveModeTotals | None


def latest_activity(token: Token) -> TokenActivity:
    exchange = token.exchanges.order_by("-id").first()
    if exchange and token.rotated and exchange.time < token.rotated:
        exchange = None  # it came with the old secret
    if token.refused_status:
        # A failure is noted just after its exchange is recorded, if it got as far as having one.
        if exchange and exchange.status == token.refused_status and not token.refusal:
            return TokenActivity(token, token.last_used, exchange, exchange.session)
        return TokenActivity(token, token.last_used, None, None)
    if exchange and not (token.last_used and token.last_used > exchange.time):
        return TokenActivity(token, exchange.time, exchange, exchange.session)
    session = token.sessions.only("title", "token", "health").order_by("-updated").first()
    return TokenActivity(token, token.last_used, None, session)


def exchanges_of(session: Session) -> QuerySet[Exchange]:
    return session.exchanges.order_by("-id")


def traffic_of(session: Session) -> Traffic:
    recent = list(exchanges_of(session)[:RECENT_REQUESTS])
    return Traffic(
        newest=next(iter(recent), None),
        faulty=next((each for each in recent if each.fault and not each.resend_asked), None),
        retried=next((each for each in recent if each.retried), None),
        observation=_observation(session) if session.observed else None,
    )


def _observation(session: Session) -> ObserveModeTotals:
    return ObserveModeTotals(*lifetime_totals(session, session.exchanges.all(), EXCHANGE_SUMS))
