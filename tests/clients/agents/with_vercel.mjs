import { readFile } from "node:fs/promises";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [provider, ...requests] = process.argv.slice(2);
const model = provider === "openai" ? openai("gpt-5.4") : anthropic("claude-sonnet-4-6");
const read_file = tool({
  description: "Read a file.",
  inputSchema: z.object({ path: z.string(), encoding: z.string().default("utf8") }),
  execute: ({ path, encoding }) => readFile(path, encoding),
});
const messages = [];
for (const content of requests) {
  messages.push({ role: "user", content });
  const done = streamText({ model, system: "You audit files.", messages, tools: { read_file }, stopWhen: stepCountIs(100) });
  messages.push(...(await done.response).messages);
  console.log(await done.text);
}
