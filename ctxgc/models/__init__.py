"""Storage. Only `actions` writes to it."""

from ctxgc.models.heartbeat import Heartbeat
from ctxgc.models.history import Message, Part, Revision
from ctxgc.models.log import Ledger, Record, Run
from ctxgc.models.policy import Policy
from ctxgc.models.session import Session
from ctxgc.models.user import LoginLink, User

__all__ = [
    "Heartbeat",
    "Ledger",
    "LoginLink",
    "Message",
    "Part",
    "Policy",
    "Record",
    "Revision",
    "Run",
    "Session",
    "User",
]
