"""Agents: a language model chooses the tools, and every step is a sealed job. `app.agent(...)` registers one.

It is written against what `jobseal` exports, and nothing else. `loop` is the place to start reading.
"""

from jobseal_agent.declaring import AgentOptions
from jobseal_agent.models import Model, Prompt, Reply
from jobseal_agent.results import Answer

__all__ = ["AgentOptions", "Answer", "Model", "Prompt", "Reply"]
