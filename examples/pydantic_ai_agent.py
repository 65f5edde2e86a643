"""A pydantic-ai agent that reviews a diff for a friend, as a long task.

Bea:  pip install "pydantic-ai-slim[anthropic]"
      export MODEL=anthropic:claude-sonnet-5-6  # or MODEL=test, which needs no provider
      recado serve pydantic_ai_agent:bus --expose reviewer --to ada
Ada:  recado call bea/reviewer review '{"diff": "+print(1)"}' --detach
      recado task wait ID
"""

import os

from pydantic import BaseModel, Field
from pydantic_ai import Agent

from recado import create_bus, register_agent, repeatable, report_progress


class Change(BaseModel):
    diff: str = Field(max_length=50_000)  # the friend writes it, and you pay for its tokens


class Review(BaseModel):
    approved: bool
    comments: list[str]


agent = Agent(os.environ["MODEL"], output_type=Review, instructions="Review this diff.")


@agent.tool_plain
async def house_rules() -> str:
    """Read the rules that a change must keep."""
    await report_progress("reading the house rules")  # it finds its task from inside a tool, too
    return "Every fix comes with a test."


@repeatable  # a second run costs only tokens. Leave it out if a tool changes anything.
async def review(change: Change) -> Review:
    """Review a diff by our house rules."""
    return (await agent.run(change.diff)).output


bus = create_bus()
register_agent(bus, "reviewer", {"review": review})
