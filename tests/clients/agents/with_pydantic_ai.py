import sys
from pathlib import Path

from pydantic_ai import Agent


def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


agent, history = Agent("openai:gpt-5.4", instructions="You audit files.", tools=[read_file]), []
for request in sys.argv[1:]:
    done = agent.run_sync(request, message_history=history)
    history = done.all_messages()
    print(done.output)
