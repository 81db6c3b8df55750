"""A tool whose input has every kind of type that a snapshot must carry."""

import enum
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from jobseal import App

app = App("shapes", secret="a-secret-for-tests-only")


class Colour(enum.Enum):
    RED = "red"
    BLUE = 2


class Part(BaseModel):
    kind: Literal["part"] = "part"
    source: str = Field(alias="from")
    blob: bytes
    tags: frozenset[str]
    children: list["Part"] = []


class Gap(BaseModel):
    kind: Literal["gap"] = "gap"
    width: float = 1


@dataclass
class Point:
    x: int
    raw: bytes


class Row(TypedDict):
    members: set[int]


@app.tool(effect="read")
def everything(
    seed: int = 0,
    ratio: float = 0,
    text: str = "",
    blob: bytes = b"",
    words: set[str] = frozenset(),
    pairs: set[tuple[int, str]] = frozenset(),
    scores: dict[int, float] | None = None,
    day: date | None = None,
    moment: datetime | None = None,
    span: timedelta | None = None,
    price: Decimal | None = None,
    uid: UUID | None = None,
    path: PurePosixPath | None = None,
    colour: Colour = Colour.RED,
    piece: Annotated[Part | Gap, Field(discriminator="kind")] | None = None,
    point: Point | None = None,
    row: Row | None = None,
    anything: Any = None,
) -> None:
    pass
