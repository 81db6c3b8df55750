"""Chat models: one way to ask them, for chat tools and for agents.

`account` is the place to start reading. `definition` turns a row into a question and a completion into a result, and
`realtime` and `packed` are the two ways in which the question travels. The names below are what agents use.
"""

from jobseal.providers.chat.account import ChatAccount
from jobseal.providers.chat.answers import AnswerWithheld, json_text
from jobseal.providers.chat.completions import ChatCompletions
from jobseal.providers.chat.endpoint import Endpoint
from jobseal.providers.chat.images import UnreadableImage
from jobseal.providers.chat.questions import Completion, Question
from jobseal.providers.chat.refusals import NoReply, raise_if_cut
from jobseal.providers.chat.tokens import BYTES_A_TOKEN, IMAGE_TOKENS
from jobseal.providers.chat.tokens import in_text as tokens_in

__all__ = [
    "BYTES_A_TOKEN",
    "IMAGE_TOKENS",
    "AnswerWithheld",
    "ChatAccount",
    "ChatCompletions",
    "Completion",
    "Endpoint",
    "NoReply",
    "Question",
    "UnreadableImage",
    "json_text",
    "raise_if_cut",
    "tokens_in",
]
