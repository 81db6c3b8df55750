"""The documents that describe an app's tools."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from jobseal.model.kinds import Effect, Mode


class DeclaredError(BaseModel):
    code: str
    description: str
    details_schema: dict[str, Any]


class ToolInfo(BaseModel):
    name: str
    version: str
    kind: Literal["tool", "generation"]
    description: str
    effect: Effect
    repeatable: bool
    dry_run: bool = Field(description="Whether the tool has a stand-in for dry runs.")
    requires: Mode = Field(description="The narrowest permission mode that may call it.")
    approval: Literal["always"] | None
    hold: bool
    delegates: bool = Field(default=False, description="The mode applies to its children, and not to itself.")
    steerable: bool = False
    workflow: bool = False
    limits: list[str] = []
    cache: float | None = Field(default=None, description="The seconds for which a success is cached.")
    tags: list[str] = Field(default=[], description="The parameters that become tags.")
    retention: float | None = Field(default=None, description="The seconds for which its jobs are kept, if it says.")
    alias_of: str | None = Field(default=None, description="The tool that this one narrows.")
    fixed: dict[str, Any] = Field(default={}, description="The arguments that an alias fixes.")
    queue: str
    provider: str | None
    timeout: float
    retries: int
    contract: str
    input_schema: dict[str, Any]
    result_schema: dict[str, Any]
    errors: list[DeclaredError]


class LoadError(BaseModel):
    source: str = Field(description="The module or package.")
    tool: str | None
    cause: str


class CatalogInfo(BaseModel):
    tools: list[ToolInfo]
    load_errors: list[LoadError]
