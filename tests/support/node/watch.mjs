// Prints what Node's own watcher, or chokidar, sees under the working directory.
import fs from "node:fs";
import chokidar from "chokidar";

if (process.argv[2] === "chokidar") {
  chokidar.watch(".", { ignoreInitial: true })
    .on("all", (event, path) => console.log(event, path))
    .on("ready", () => console.log("ready"));
} else {
  fs.watch(".", (event, name) => console.log(event, name));
  console.log("ready");
}
