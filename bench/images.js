// Many machines pull one image at once, and then several, from the boot server and from nginx with sendfile.
// Usage: node bench/images.js [MACHINES] [MEGABYTES]     (default 200 100)
const { randomBytes } = require("node:crypto");
const { connect } = require("node:net");
const { join } = require("node:path");
const { median } = require("./project.js");
const { SERVE, nginx, run, startServer, work, write } = require("./servers.js");

const [MACHINES = 200, MEGABYTES = 100] = process.argv.slice(2).map(Number);
const BYTES = MEGABYTES * 1e6;
const ROUNDS = 3;
const MOST_FILES = 10;
/** All downloads are read into it and dropped, so that the client takes as little of the processor as it can. */
const buffer = Buffer.alloc(2 ** 20);

function pull({ name, port }, file) {
  let missing;
  function callback(length) {
    missing ??= BYTES + buffer.indexOf("\r\n\r\n") + 4;
    missing -= length;
  }
  return new Promise((resolve, reject) => {
    connect({ host: "127.0.0.1", port, onread: { buffer, callback } })
      .on("error", reject)
      .on("end", () => (missing === 0 ? resolve() : reject(new Error(`${name} did not send the whole image`))))
      .write(`GET /assets/image${file} HTTP/1.1\r\nHost: bench\r\nConnection: close\r\n\r\n`);
  });
}

async function compare(servers, files) {
  const times = servers.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, server] of servers.entries()) {
      const started = performance.now();
      await Promise.all(Array.from({ length: MACHINES }, (_, machine) => pull(server, machine % files)));
      times[index].push((performance.now() - started) / 1000);
    }
  }
  const seconds = times.map(median);
  for (const [index, { name, peakMegabytes }] of servers.entries()) {
    const gigabits = (MACHINES * BYTES * 8) / 1e9 / seconds[index];
    console.log(
      `${name}: ${seconds[index].toFixed(1)} s, ${gigabits.toFixed(1)} Gbit/s, ${peakMegabytes()} MB at most`,
    );
  }
  const share = (seconds[0] / seconds[1]).toFixed(2);
  console.log(`${MACHINES} machines, ${files} × ${MEGABYTES} MB: ${share} of nginx's throughput`);
}

run(async () => {
  for (let file = 0; file < MOST_FILES; file++) write(join(work, `www/assets/image${file}`), randomBytes(BYTES));
  const paths = [`--data-path=${work}`, `--assets-path=${work}/www/assets`];
  const servers = [
    await startServer("nginx", nginx("sendfile on; tcp_nopush on;")),
    await startServer("firesteel", (address) => [...SERVE, `--address=${address}`, ...paths]),
  ];
  for (const { name, peakMegabytes } of servers) console.log(`${name}: ${peakMegabytes()} MB before`);
  for (const files of [1, MOST_FILES]) await compare(servers, files);
});
