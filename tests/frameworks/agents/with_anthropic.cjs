const { Anthropic } = require("@anthropic-ai/sdk");
const shop = require("./shop.cjs");

async function main() {
  const client = new Anthropic();
  const messages = [];
  const input_schema = { type: "object", properties: { number: { type: "string" } } };
  for (const [turn, question] of shop.QUESTIONS.entries()) {
    messages.push({ role: "user", content: question });
    while (messages.at(-1).role === "user") {
      const { content } = await client.messages.stream({
        model: shop.CLAUDE,
        max_tokens: 1024,
        cache_control: { type: "ephemeral" },
        system: shop.systemPrompt(),
        tools: shop.tools(turn).map(([name, description]) => ({ name, description, input_schema })),
        messages,
      }).finalMessage();
      messages.push({ role: "assistant", content });
      for (const call of content.filter((block) => block.type === "tool_use")) {
        messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: call.id, content: shop.findOrder(call.input) }] });
      }
    }
  }
}

main();
