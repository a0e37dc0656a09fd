import sys
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


agent, history = Agent("Auditor", instructions="You audit files.", tools=[read_file]), []
for request in sys.argv[1:]:
    done = Runner.run_sync(agent, [*history, {"role": "user", "content": request}], max_turns=100)
    history = done.to_input_list()
    print(done.final_output)
