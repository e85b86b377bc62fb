"""One module for each library whose model calls the hook can see."""

from cacheblame.integrations import anthropic_openai, bedrock, google_genai
from cacheblame.integrations.base import Integration

INTEGRATIONS: tuple[Integration, ...] = (anthropic_openai, google_genai, bedrock)


def integration_for(sdk_client: object) -> Integration:
    """Raises `TypeError` if there is none."""
    for integration in INTEGRATIONS:
        if integration.accepts(sdk_client):
            return integration
    kind = sdk_client if isinstance(sdk_client, type) else type(sdk_client)
    raise TypeError(
        "watch() takes a client of anthropic, openai, google-genai or boto3's bedrock-runtime, "
        f"not {'the class' if kind is sdk_client else 'a'} {kind.__module__}.{kind.__qualname__}. "
        "With a framework, watch the SDK client that you give it; for anything else, run `cacheblame proxy`."
    )
