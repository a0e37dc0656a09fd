"""Hashes under the secret key, which is not in the database, for what a purge has removed."""

import json

from django.utils.crypto import salted_hmac

from ctxgc.formats.hash_chain import UNSEEN, content_hash, keyed_digest

IMPORT_PREFIX = "import:"
HASHED_PREFIX = "purged:"
HIDDEN_PREFIX = "k"


def hashing_key() -> bytes:
    return salted_hmac("ctxgc.purge", "", algorithm="sha256").digest()


def hashed_key(key: str) -> str:
    """What is stored for a session's key that held a purged string. The key still finds it."""
    prefix = IMPORT_PREFIX + HASHED_PREFIX if key.startswith(IMPORT_PREFIX) else HASHED_PREFIX
    return key if key.startswith(prefix) else prefix + secret_digest("key", key)


def key_forms(key: str) -> list[str]:
    """The ways in which a session's key may be stored."""
    return [key, hashed_key(key)] if key else [key]


def keyed_hash(hash: str, key: bytes = b"") -> str:
    """What is stored for the hash of a history that holds something purged."""
    return keyed_digest(hash.encode(), key or hashing_key())


def hidden_digest(digest: str, key: bytes = b"") -> str:
    """What is stored for the digest of a message that held something purged."""
    if digest in ("", UNSEEN) or digest.startswith(HIDDEN_PREFIX):
        return digest
    return HIDDEN_PREFIX + keyed_hash(digest, key)[: len(digest) - 1]


def partial_hash(hash: str, key: bytes = b"") -> str:
    """As `keyed_hash`, for a history from the first release, whose hashes left details out."""
    return keyed_hash("partial:" + content_hash(hash), key)


def secret_digest(*values: object, key: bytes = b"") -> str:
    return keyed_digest(json.dumps(values, sort_keys=True).encode(), key or hashing_key())
