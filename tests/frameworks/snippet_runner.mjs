// tests/support/snippet_runner.py, for the JavaScript snippets. It takes a file with a list of jobs.
import { readFileSync } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, tool } from "ai";
import OpenAI from "openai";

const AsyncFunction = (async () => {}).constructor;
const rules = Array.from({ length: 300 }, (_, n) => `Rule ${n}: answer the question that was asked.\n`).join("");
const schema = { type: "object", properties: {} };
const anthropic = { baseURL: process.env.ANTHROPIC_BASE_URL, apiKey: "dummy" };
const openai = { baseURL: process.env.OPENAI_BASE_URL, apiKey: "dummy" };
const toolFor = {
  anthropic: (name) => ({ name, input_schema: schema }),
  "openai-chat": (name) => ({ type: "function", function: { name, parameters: schema } }),
  "openai-responses": (name) => ({ type: "function", name, parameters: schema }),
};

for (const job of JSON.parse(readFileSync(process.argv[2], "utf8"))) {
  const isAiSdk = job.stack === "ai-sdk";
  const isClaude = job.api === "anthropic";
  const provider = isClaude ? createAnthropic({ ...anthropic, baseURL: `${anthropic.baseURL}/v1` }) : createOpenAI(openai);
  const messages = [];
  for (let turn = 0; turn < 3; turn++) {
    const varying = `It is 10:0${turn}.`;
    const question = `Question ${turn} of ${job.name}?`;
    const order = job.fault === "order" && turn % 2 ? ["find_part", "find_order"] : ["find_order", "find_part"];
    const names = {
      client: isClaude ? new Anthropic(anthropic) : new OpenAI(openai),
      model: isAiSdk ? provider(job.model) : job.model,
      tools: isAiSdk
        ? Object.fromEntries(order.map((name) => [name, tool({ inputSchema: jsonSchema(schema) })]))
        : order.map(toolFor[job.api]),
      system: `${job.fault === "clock" && !job.repair ? varying : ""}\nYou are ${job.name}.\n${rules}`,
      document: `The manual of ${job.name}.\n${rules}`,
      maxTokens: 100,
      ...{ generateText, messages, varying, question },
    };
    if (!(job.repair && job.fault === "clock")) messages.push({ role: "user", content: question });
    await new AsyncFunction(...Object.keys(names), `${job.repair ?? ""}\n${job.call}`)(...Object.values(names));
    messages.push({ role: "assistant", content: `Answer ${turn} to ${job.name}.` });
  }
}
