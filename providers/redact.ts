// The last line of defence: a machine's refusal or a hook's output may quote what it was given.
import { mapStrings } from "../components/spec/references.js";

const hidden = new Set<string>();

/** Has `redact` hide every string in `secrets` from now on: as it is, in base64, and each of its lines. */
export function hide(secrets: unknown): void {
  mapStrings(secrets, (text) => {
    const decoded = Buffer.from(text, "base64").toString();
    const lines = (decoded.startsWith("-----BEGIN") ? decoded : text)
      .split("\n")
      .filter((line) => !line.startsWith("-----"));
    const forms = [
      text,
      Buffer.from(text).toString("base64"),
      JSON.stringify(text).slice(1, -1),
      ...lines.filter((line) => line.length >= 16),
    ];
    // Anything shorter would blank out ordinary words and numbers, which gives it away as surely.
    if (text.length >= 4) for (const form of forms) hidden.add(form);
    return text;
  });
}

export function redact(message: string): string {
  const found = [...hidden].filter((secret) => message.includes(secret)).sort((a, b) => b.length - a.length);
  return found.reduce((text, secret) => text.replaceAll(secret, "[secret]"), message);
}
