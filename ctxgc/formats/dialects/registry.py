"""Look up a dialect's module here, so that no other code has to branch on the dialect."""

from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects import anthropic, openai, responses
from ctxgc.formats.dialects.interface import DialectModule

DIALECTS: dict[Dialect, DialectModule] = {
    Dialect.OPENAI: openai,
    Dialect.ANTHROPIC: anthropic,
    Dialect.RESPONSES: responses,
}
PROVIDERS = {module.PROVIDER.name: module.PROVIDER for module in DIALECTS.values()}
