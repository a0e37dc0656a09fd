"""From spans to conversations. In each trace one is the main one, and the rest are its children."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ctxgc.engine.values import Kind, Role
from ctxgc.formats.readers.contents import convert_tool_output
from ctxgc.formats.readers.draft import Draft, Omission, Origin
from ctxgc.formats.readers.fields import as_object, dig, get_str
from ctxgc.formats.readers.traces.call_tree import CallTree, Node, digest_of
from ctxgc.formats.readers.traces.messages import ModelCall, read_call
from ctxgc.formats.readers.traces.spans import Span, Trace, decoded, in_order
from ctxgc.formats.values import FileRecord, Json, ReceivedMessage, Skipped

NO_CALLS = "its spans hold no model calls"
NO_CONTENT = "model calls that were recorded without their messages"


@dataclass(slots=True)
class _Conversation:
    nodes: list[Node]
    forked_from: "_Conversation | None"
    id: str = ""


def read_spans(
    format: str, records: Sequence[FileRecord], *passes: Callable[[Json], Iterable[Span]]
) -> Iterator[Draft]:
    """Each of `passes` is called on every record, and gives its spans."""
    report = Draft(format)
    grouped: defaultdict[str, list[Span]] = defaultdict(list)
    for spans_of in passes:
        for record in records:
            with report.skipping_errors(record.place):
                for span in spans_of(as_object(record.value, "a record")):
                    grouped[span.trace].append(span)
    traces = {id: Trace(spans) for id, spans in grouped.items()}
    conversations = list(_conversations(_join(traces, report), report))
    parents = _parents(conversations, traces)
    drafts = [_draft(format, each, traces, parent) for each, parent in parents] or [report]
    if blank := sum(trace.count_blank_calls() for trace in traces.values()):
        report.skipped.append(Skipped("", f"{NO_CONTENT}: {blank:,}; turn on content capture"))
    elif not (conversations or report.skipped):
        report.skipped.append(Skipped("", NO_CALLS))
    drafts[0].skipped[:] = dict.fromkeys([*report.skipped, *drafts[0].skipped])
    drafts[0].omitted |= report.omitted
    return iter(drafts)


def _join(traces: dict[str, Trace], report: Draft) -> CallTree:
    tree = CallTree()
    for span in in_order([span for trace in traces.values() for span in trace.calls()]):
        scratch = Draft(report.facts.format)
        with report.skipping_errors(span.place):
            tree.add(read_call(span, scratch), traces[span.trace].session)
        report.skipped += [replace(s, place=f"{span.place}, {s.place}") for s in scratch.skipped]
        report.omitted |= scratch.omitted  # not a sum, as each call repeats the last
    report.omit(Omission.REVISED, count=len(tree.revised))
    return tree


def _conversations(tree: CallTree, report: Draft) -> Iterator[_Conversation]:
    """At a fork the branch with the most replies goes on, and the newest of those."""
    replies: dict[Node, int] = {}
    for node in reversed(tree.nodes):
        replies[node] = node.generated + max((replies[c] for c in node.children), default=0)
    starts: list[tuple[Node, _Conversation | None]] = [
        (node, None) for node in tree.nodes if not node.received
    ]
    for node, origin in starts:  # grows as forks are found
        conversation = _Conversation([node] if node.received else [], origin)
        while node.children:
            system = _system_digest(node.call)
            *others, node = sorted(
                node.children,
                key=lambda child: (replies[child], _system_digest(child.call) == system),
            )
            conversation.nodes.append(node)
            for other in others:
                if other.children:
                    starts.append((other, conversation))
                else:
                    report.omit(Omission.BRANCH)
        if conversation.nodes:
            yield conversation


def _parents(
    conversations: list[_Conversation], traces: dict[str, Trace]
) -> list[tuple[_Conversation, _Conversation | None]]:
    """Give each conversation its id, and pair it with its parent. Parents come first."""
    taken: Counter[str] = Counter()
    for each in conversations:
        span = each.nodes[0].call.span
        # With the session in its id, a later trace of it adds to the same conversation.
        id = f"{traces[span.trace].session or span.trace}/{each.nodes[0].digest[:16]}"
        taken[id] += 1
        each.id = f"{id}/{taken[id]}"

    def rank(each: _Conversation) -> tuple[int, ...]:
        call = each.nodes[0].call
        delegated = traces[call.span.trace].inside_tool(call.span)
        return bool(each.forked_from), delegated, -len(each.nodes), -len(call.tools)

    main: dict[str, _Conversation] = {}
    pairs = []
    for each in sorted(conversations, key=rank):
        parent = each.forked_from or main.get(each.nodes[0].call.span.trace)
        pairs.append((each, parent))
        for node in each.nodes:
            main.setdefault(node.call.span.trace, parent or each)
    return pairs


def _draft(
    format: str, conversation: _Conversation, traces: dict[str, Trace], parent: _Conversation | None
) -> Draft:
    draft, first, last = Draft(format), conversation.nodes[0].call, conversation.nodes[-1].call
    calls = [node.call for node in reversed(conversation.nodes)]
    # As through the proxy, new system text is a revision of the old.
    system = next((call.system for call in calls if call.system), [])
    dated = [(each, first) for each in system]
    dated += [(node.received, node.call) for node in conversation.nodes if node.received]
    source = None
    for received, call in dated:
        source = received.source or source  # a purge finds the copies by their shared source
        draft.origin = Origin(call.span.place, [source], call.span.time, received.message.author)
        with draft.skipping_errors(call.span.place):
            draft.add(received.raw)
    draft.omit(
        Omission.REVISED, count=len({_system_digest(c) for c in calls if c.system} or [0]) - 1
    )
    trace = traces[last.span.trace]
    _add_last_results(draft, dated[-1][0], last.span, trace)
    draft.describe(
        {"trace": first.span.trace, **({"session": trace.session} if trace.session else {})},
        next((call.tools for call in calls if call.tools), []),
        id=conversation.id,
        parent_id=parent.id if parent else "",
        title=draft.opening(),
        model=last.span.name,
    )
    return draft


def _add_last_results(draft: Draft, reply: ReceivedMessage, call: Span, trace: Trace) -> None:
    """No later call has the results of the last one's tools, but the tools' own spans may."""
    later = [s for s in trace.tools if not (s.time and call.time) or s.time >= call.time]
    for part in reply.message.parts if reply.message.role is Role.ASSISTANT else ():
        fitting = [s for s in later if _call_id(s) == part.call_id]
        fitting += [s for s in later if not _call_id(s) and s.name == part.tool]
        if part.kind is Kind.TOOL_CALL and fitting:
            later.remove(span := fitting[0])
            output = decoded(span.output)
            output = output.get("content") if dig(output, "tool_call_id") else output
            draft.origin = Origin(span.place, [span.output], span.time)
            with draft.skipping_errors(span.place):
                draft.answer(convert_tool_output(output), part.call_id)


def _call_id(span: Span) -> str:
    return get_str(span.attributes, "gen_ai.tool.call.id", "ai.toolCall.id")


def _system_digest(call: ModelCall) -> str:
    return "".join(map(digest_of, call.system))
