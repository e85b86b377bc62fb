"""Gives the gateway a virtual key, which would otherwise need a database."""

from litellm.proxy._types import UserAPIKeyAuth


async def authenticate(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, key_alias="support-bot", team_alias="support")
