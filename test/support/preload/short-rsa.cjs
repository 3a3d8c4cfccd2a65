// The search for a new cluster's RSA key of 4096 bits takes seconds, so the programs that the tests start make 2048.
const crypto = require("node:crypto");

// Vitest's workers load this too, and one of their tests checks the key's length.
if (!process.argv[1]?.includes("/node_modules/vitest/")) {
  crypto.generateKeyPair = new Proxy(crypto.generateKeyPair, {
    apply: (generate, _, [type, options, ...rest]) =>
      generate(type, type === "rsa" ? { ...options, modulusLength: 2048 } : options, ...rest),
  });
}
