// The largest memory and number of sockets of a lab's provider process, sampled twice a second. Linux only.
const fs = require("node:fs");

function sample(pid, lab) {
  const read = (file) => fs.readFileSync(`/proc/${pid}/${file}`, "utf8");
  if (!/^[^\0]*node\0.*dynamic-provider/.test(read("cmdline")) || !read("environ").includes(lab.directory)) return [];
  const sockets = fs
    .readdirSync(`/proc/${pid}/fd`)
    .filter((fd) => fs.statSync(`/proc/${pid}/fd/${fd}`, { throwIfNoEntry: false })?.isSocket());
  return [{ sockets: sockets.length, megabytes: /VmHWM:\s*(\d+)/.exec(read("status"))[1] >> 10 }];
}

/** @returns the peaks so far, which go on growing until `stop` */
function watchProvider(lab) {
  const peak = { megabytes: 0, sockets: 0, stop: () => clearInterval(timer) };
  const timer = setInterval(() => {
    for (const pid of process.platform === "linux" ? fs.readdirSync("/proc").filter(Number) : []) {
      try {
        for (const seen of sample(pid, lab)) for (const key in seen) peak[key] = Math.max(peak[key], seen[key]);
      } catch {
        // It ended meanwhile.
      }
    }
  }, 500);
  return peak;
}

module.exports = { watchProvider };
