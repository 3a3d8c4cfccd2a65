// A request as the routes see it, and what they answer.
import { normalizeMac } from "../../../components/spec/values.js";

export const TEXT = "text/plain; charset=utf-8";
export const JSON_TYPE = "application/json";

export interface BootRequest {
  readonly method: string;
  readonly path: string;
  readonly rawQuery: string;
  /** The query's parameters, as matchbox matches them against selectors. */
  readonly labels: ReadonlyMap<string, string>;
  readonly address: string;
}

export interface Answer {
  readonly status: number;
  readonly body: string | Buffer;
  readonly type?: string;
  /** For the log: the machine or group that matched, and what it was told. */
  readonly match?: string | undefined;
  readonly outcome: string;
}

export const refusal = (status: number, outcome: string, match?: string): Answer => ({
  status,
  body: `${status} ${outcome}\n`,
  outcome,
  match,
});

const USUAL_MAC = /^(?:[\da-f]{2}[:-]){5}[\da-f]{2}$/;
/** EUI-64 and InfiniBand addresses, which matchbox takes too. */
const LONG_MAC =
  /^(?:(?:[\da-f]{2}[:-]){7}|(?:[\da-f]{2}[:-]){19})[\da-f]{2}$|^(?:[\da-f]{4}\.){3}(?:(?:[\da-f]{4}\.){6})?[\da-f]{4}$/i;

export function hardwareAddress(text: string): string | undefined {
  if (USUAL_MAC.test(text)) return text.replaceAll("-", ":");
  if (!LONG_MAC.test(text)) return normalizeMac(text);
  return text
    .toLowerCase()
    .match(/[\da-f]{2}/g)
    ?.join(":");
}

export const isMacKey = (key: string): boolean => key.length === 3 && key.toLowerCase() === "mac";

/** The first value of a repeated key counts, and a MAC that cannot be read is dropped. */
export function parseLabels(rawQuery: string): Map<string, string> {
  const labels = new Map<string, string>();
  for (const [key, value] of new URLSearchParams(rawQuery)) if (!labels.has(key)) labels.set(key, value);
  for (const [key, value] of labels) {
    if (!isMacKey(key)) continue;
    const mac = hardwareAddress(value);
    if (mac) labels.set(key, mac);
    else labels.delete(key);
  }
  return labels;
}

/** However the key is spelled, so that no spelling leads an installed machine to a catch-all group. */
export function macOf(labels: ReadonlyMap<string, string>): string | undefined {
  return labels.get("mac") ?? [...labels].find(([key]) => isMacKey(key))?.[1];
}
