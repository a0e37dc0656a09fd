"""Storage. Only `actions` writes to it."""

from ctxgc.models.endpoint import Call, Endpoint, Preset
from ctxgc.models.expired import ExpiredTotals
from ctxgc.models.field_history import FormerValue
from ctxgc.models.heartbeat import Heartbeat
from ctxgc.models.history import Message, Part, Revision
from ctxgc.models.job import Job
from ctxgc.models.lab import Experiment, Quote, Subject, Trial
from ctxgc.models.log import Clearing, Fact, Ledger, Record, Run
from ctxgc.models.notice import Notice
from ctxgc.models.policy import Policy
from ctxgc.models.project import Membership, Project
from ctxgc.models.proof import Proof, Sample
from ctxgc.models.purge import Ban, Purge
from ctxgc.models.search import SearchEntry, Shelf
from ctxgc.models.session import Session
from ctxgc.models.summary import Memory, Span, Summary
from ctxgc.models.token import Token
from ctxgc.models.traffic import Exchange, Receipt
from ctxgc.models.upload import Upload
from ctxgc.models.user import LoginLink, SignInFailure, User

__all__ = [
    "Ban",
    "Call",
    "Clearing",
    "Endpoint",
    "Exchange",
    "Experiment",
    "ExpiredTotals",
    "Fact",
    "FormerValue",
    "Heartbeat",
    "Job",
    "Ledger",
    "LoginLink",
    "Membership",
    "Memory",
    "Message",
    "Notice",
    "Part",
    "Policy",
    "Preset",
    "Project",
    "Proof",
    "Purge",
    "Quote",
    "Receipt",
    "Record",
    "Revision",
    "Run",
    "Sample",
    "SearchEntry",
    "Session",
    "Shelf",
    "SignInFailure",
    "Span",
    "Subject",
    "Summary",
    "Token",
    "Trial",
    "Upload",
    "User",
]
