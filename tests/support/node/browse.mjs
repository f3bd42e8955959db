// Opens URL in the Chromium at PATH, and prints each text that its heading takes.
import { chromium } from "playwright-core";

const [executablePath, url] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage();
let loads = 0;
page.on("load", () => loads++);
page.on("console", (message) => {
  if (message.text() === "[vite] connected.") console.log("connected");
  if (message.text().startsWith("heading")) console.log(message.text(), "after", loads, "loads");
});
process.stdin.on("end", () => browser.close()).resume();
await page.goto(url, { timeout: 120000 });
