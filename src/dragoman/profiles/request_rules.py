"""The `[request]` table of a profile: what a provider and a model accept in a request."""

import msgspec


class RequestRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    api_version: str = ""
