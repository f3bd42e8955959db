// An ADK agent with the tools that `differently mcp --print-config adk` printed.
import { Gemini, InMemoryRunner, LlmAgent } from "@google/adk";

import { sandbox } from "./sandbox.mjs";

const model = new Gemini({ model: "gemini-2.5-flash" });
const runner = new InMemoryRunner({ agent: new LlmAgent({ name: "coder", model, tools: [sandbox] }) });
const newMessage = { role: "user", parts: [{ text: "go" }] };
for await (const event of runner.runEphemeral({ userId: "user", newMessage })) {
  console.log(event.errorMessage ?? event.content.parts[0].text ?? "");
}
