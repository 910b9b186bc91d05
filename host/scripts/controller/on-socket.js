// on-socket.js COMMAND...: runs it on the socket that a Mac's rsync gives its remote shell.
// That socket does not block, which fails read and cat, and rsync waits for its end however many processes hold it.
const { spawnSync } = require("node:child_process");
const { Socket } = require("node:net");

const [program = "", ...args] = process.argv.slice(2);
// Node makes the streams that a child inherits blocking.
process.exitCode = spawnSync(program, args, { stdio: "inherit" }).status ?? 1;
new Socket({ fd: 1, readable: false }).on("error", () => undefined).end();
