import sys
from pathlib import Path

from langchain.agents import create_agent


def read_file(path: str) -> str:
    """Read a file."""
    return Path(path).read_text()


agent, history = create_agent("openai:gpt-4o", [read_file], system_prompt="You audit files."), []
for request in sys.argv[1:]:
    history = agent.invoke({"messages": [*history, request]}, {"recursion_limit": 200})["messages"]
    print(history[-1].text)
