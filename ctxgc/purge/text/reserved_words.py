"""Words that can't be purged: without them, a message could not be read or sent."""

from ctxgc.engine.policy import Policy
from ctxgc.engine.values import PURGED_MARK

# Providers allow no brackets in a name or an id.
PURGED_NAME_MARK = "_purged_"
_WORDS = (
    f"{PURGED_MARK} {PURGED_NAME_MARK} assistant developer system content function_call"
    " tool_calls tool_call_id"
    " arguments custom server_tool_use tool_use_id tool_result is_error redacted_thinking"
    " thinking_blocks reasoning_content reasoning_details signature refusal input_text output_text"
    " image_url input_audio document source base64 media_type file_data filename citations"
    " cache_control ephemeral messages input_schema parameters properties description required"
    " additionalproperties max_completion_tokens content_block_location web_search_result_location"
    " web_search_tool_result web_fetch_tool_result bash_code_execution_tool_result"
    " text_editor_code_execution_tool_result"
    " function_call_output custom_tool_call_output encrypted_content summary_text input_image"
    " input_file additional_tools previous_response_id message.content ctxgc.uncompared"
    f" object string number integer boolean budget trigger {' '.join(Policy.model_fields)}"
).split()


def is_reserved(lower_case: str) -> bool:
    return any(lower_case in word for word in _WORDS)
