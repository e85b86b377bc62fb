import anthropic
import litellm
import openai
import shop

import cacheblame

messages = [{"role": "user", "content": "Order 81 is in the van."}]

litellm.completion(f"anthropic/{shop.CLAUDE}", messages, client=cacheblame.watch(anthropic.Anthropic()))
litellm.completion("openai/gpt-4o", messages, client=cacheblame.watch(openai.OpenAI()))
