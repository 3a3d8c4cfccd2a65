import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const FIRESTEEL = `${ROOT}bin/firesteel.js`;

/** Runs a program to its end without blocking this process, which may be serving it. */
export function run(program, args, { input = "", env, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { ...options, env: { ...process.env, ...env } });
    const result = { stdout: "", stderr: "", output: "" };
    for (const stream of ["stdout", "stderr"]) {
      child[stream].setEncoding("utf8").on("data", (text) => {
        result[stream] += text;
        result.output += text;
      });
    }
    child.stdin.on("error", () => {}).end(input);
    child.on("error", reject).on("close", (status) => resolve({ status, ...result }));
  });
}

export const firesteel = (args, options) => run(process.execPath, [FIRESTEEL, ...args], options);
