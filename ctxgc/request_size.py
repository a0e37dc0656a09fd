"""The limit on a request's size, which the server, the API and the proxy all apply."""

from django.conf import settings

from ctxgc.errors import TooBig


def max_request_bytes() -> int:
    return settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0


def too_big(limit: int, what: str = "the request") -> TooBig:
    megabytes = limit // 2**20
    shown = f"{megabytes // 1024} GB" if megabytes >= 1024 else f"{megabytes} MB"
    return TooBig(f"{what} is over the limit of {shown}")
