"""A LangGraph graph that writes an article for a friend, as a long task.

Bea:  pip install langgraph "langchain[anthropic]"
      export MODEL=anthropic:claude-sonnet-5-6
      recado serve langgraph_agent:bus --expose writer --to ada
Ada:  recado call bea/writer write '{"topic": "tea"}' --detach
      recado task wait ID
"""

import os
from collections.abc import AsyncIterator

from langchain.chat_models import init_chat_model
from langgraph.graph import START, StateGraph
from pydantic import BaseModel, Field

from recado import create_bus, register_agent, repeatable

model = init_chat_model(os.environ["MODEL"])


class Brief(BaseModel):
    topic: str = Field(max_length=500)


class Article(Brief):
    outline: str = ""
    text: str = ""


async def plan(article: Article) -> dict[str, str]:
    return {"outline": (await model.ainvoke(f"Outline an article on: {article.topic}")).text}


async def draft(article: Article) -> dict[str, str]:
    return {"text": (await model.ainvoke(f"Write from this outline: {article.outline}")).text}


graph = StateGraph(Article).add_sequence([plan, draft]).add_edge(START, "plan").compile()


@repeatable  # a second run costs only tokens. Leave it out if a node changes anything.
async def write(brief: Brief) -> AsyncIterator[Article]:
    """Write an article on a topic."""
    async for state in graph.astream(Article(topic=brief.topic), stream_mode="values"):
        yield Article(**state)  # each is progress, and the last is the result


bus = create_bus()
register_agent(bus, "writer", {"write": write})
