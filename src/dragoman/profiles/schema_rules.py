"""The `[schema]` table of a profile: how a provider takes schemas, and which ones."""

from typing import Literal

import msgspec


class SchemaRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, cache_hash=True):
    # Whether the provider can constrain the output to a schema, and a tool's arguments.
    enforces_output: bool = False
    enforces_tools: bool = False
    # Whether it takes an output schema as mere advice. Tools can always be declared so.
    output_advice: bool = False
    # Whether it can promise JSON without a schema.
    json_mode: bool = False
    # One switch enforces all tools, or none.
    tools_all_or_none: bool = False
    dialect: Literal["json-schema", "openapi"] = "json-schema"
