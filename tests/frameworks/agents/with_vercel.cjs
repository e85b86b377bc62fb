const { anthropic } = require("@ai-sdk/anthropic");
const { generateText, stepCountIs, tool } = require("ai");
const { z } = require("zod");
const shop = require("./shop.cjs");

async function main() {
  const messages = [];
  const inputSchema = z.object({ number: z.string() });
  for (const [turn, question] of shop.QUESTIONS.entries()) {
    messages.push({ role: "user", content: question });
    const tools = shop.tools(turn).map(([name, description]) => [name, tool({ description, inputSchema, execute: shop.findOrder })]);
    const result = await generateText({
      model: anthropic(shop.CLAUDE),
      system: shop.systemPrompt(),
      messages,
      tools: Object.fromEntries(tools),
      stopWhen: stepCountIs(5),
      providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
    });
    messages.push(...result.response.messages);
  }
}

main();
