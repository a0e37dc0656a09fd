"""The policy's settings as the console groups and explains them."""

SETTING_GROUPS: dict[str, dict[str, str]] = {
    "Triggers and window": {
        "trigger_fraction": "Share of the window that starts work. 0 is off",
        "trigger_tokens": "Size of the payload that starts work. 0 is off",
        "trigger_messages": "This many since the last summary or collection start work. 0 is off",
        "window": "In place of the model’s window. 0 is the model’s",
        "reply_reserve": "Tokens kept free for the reply. 0 is automatic",
    },
    "Collecting": {
        "sweep_at": "With “budget”, a trigger only queues a summary",
        "keep_last_n_messages": "Kept word for word",
        "low_water": "How full a collection leaves the payload",
        "ledger": "Carry forward the paths and ids that leave",
        "compression_turn": "After each triggered run, a model chooses what to pin and prune",
    },
    "What stays": {
        "read_only": 'Tools that change nothing, as JSON: ["get_*", "Read"]',
        "keep_latest": "Tools whose newest call stays, such as a to-do list",
        "keep_always": "Tools whose every call stays",
        "person_share": "The most of the room for the person’s earlier messages",
        "standing_share": "For the to-do list, plan and skills",
        "done_share": "For the list of what was done",
        "findings_share": "For the agent’s earlier replies, and again for the summary",
        "ledger_share": "For the paths and ids that leave",
    },
    "Summaries": {
        "enabled": "Summarize without being asked",
        "trim_tokens_to_summarize": "The size of the summary. 0 is automatic",
        "idle_minutes": "With no message for this long, the session is idle. 0 is never."
        " An import is compressed when idle only if you set this here",
        "memories": "Turn each chunk into a stored memory first",
        "min_memories_per_summary": "Fewer pending memories than this wait",
        "loop_if_memories_exceed": "The most memories in one batch",
        "memory_chunk_tokens": "The size of a chunk. 0 is what one call can take",
        "max_messages_between_chunks": "This many messages also make a chunk. 0 is off",
    },
    "Summarizer": {
        "endpoint": "An endpoint’s name from the admin, or “extractive”",
        "preset": "A preset’s name from the admin",
        "summarization_model": "In place of the endpoint’s model",
        "summarizer_window": "0 is the endpoint’s or the model’s",
        "timeout": "Seconds for one call",
        "custom_summary_prompt": "Needs {messages}; [CHAT_SUMMARY] is the previous summary",
        "system_prompt": "Sent before the prompt",
    },
    "Expiry": {
        "expire": "Expire parts by depth. This breaks the prompt cache at every turn",
        "max_depth_text": "In messages. −1 is unlimited",
        "max_depth_tool_call": "For a call and its result",
        "max_depth_thought": "For reasoning",
        "max_depth_blob": "For images, documents and audio",
        "tool_max_depths": 'By tool, as JSON: {"read_file": 4}',
    },
    "What the model is told": {
        "inband_metadata": "A header with ids before each message and part",
        "consolidated_index": "A list of the payload’s parts, rebuilt at every turn",
        "instructions": "An explanation of states and tools in the system text",
    },
}
