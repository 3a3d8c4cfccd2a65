import { expect, test } from "vitest";
import { hide, redact } from "../../providers/redact.js";

const base64 = (text) => Buffer.from(text).toString("base64");
const pem = "-----BEGIN KEY-----\nMC4CAQAwBQYDK2VwBCIEIfirstline\nsecondlinesecondlinesecondline\n-----END KEY-----\n";
hide({ password: 'hunter"2', nested: [{ key: base64(pem) }], short: "1" });

test.each([
  ["as it is", 'hunter"2'],
  ["in base64", base64('hunter"2')],
  ["quoted as JSON", 'hunter\\"2'],
  ["a key in base64", base64(pem)],
  ["one line of that key", "secondlinesecondlinesecondline"],
])("a secret is hidden: %s", (_, form) => {
  expect(redact(`line 1: bad value ${form}.`)).toBe("line 1: bad value [secret].");
});
