// Users' text in GitHub's Markdown. Whatever is not a plain word goes into code, where GitHub finds no markup,
// mention, issue number, emoji or link.

/** Line ends, control characters, and the invisible ones that reorder text. */
const UNPRINTABLE = /(?!\t)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;
const PLAIN_WORD = /^["(]*(?!www\.|gh-\d)[a-z\d]+([.'/-][a-z\d]+)*[%"),.;:]*$/i;
const LONGEST_LINE = 1000;

/** One line of bounded length, in which every character can be seen. */
export function visible(text: string): string {
  const escaped = text.slice(0, LONGEST_LINE).replace(UNPRINTABLE, (character) => {
    return character === "\n" ? "\\n" : `\\u${character.codePointAt(0)?.toString(16).padStart(4, "0")}`;
  });
  return text.length > LONGEST_LINE ? `${escaped}… (${text.length - LONGEST_LINE} more characters)` : escaped;
}

function backticksAround(text: string, atLeast: number): string {
  const runs = text.match(/`+/g) ?? [];
  return "`".repeat(runs.reduce((length, run) => Math.max(length, run.length + 1), atLeast));
}

export function code(text: string): string {
  const line = visible(text) || " ";
  const ticks = backticksAround(line, 1);
  const padding = /^`|`$/.test(line) ? " " : "";
  return ticks + padding + line + padding + ticks;
}

/** A sentence that may hold users' text. What it puts between backticks stays code. */
export function prose(text: string): string {
  const words = visible(text.trim().replace(/\s+/g, " ")).match(/`[^`]+`[),.;:]*(?= |$)|[^ ]+/g) ?? [];
  const marked = words.map((word, index) => {
    const opensList = index === 0 && /^\d+[.)]$/.test(word);
    if (PLAIN_WORD.test(word) && !opensList) return word;
    const [, quoted, bare, punctuation = ""] = /^(?:`([^`]+)`|(.+?))([,.;:]?|(?<=`)[),.;:]*)$/.exec(word) ?? [];
    return code(quoted ?? bare ?? word) + punctuation;
  });
  return marked.join(" ");
}

/** `lines` must have been through `visible`. */
export function fence(lines: readonly string[], language = "text"): string {
  const body = lines.join("\n");
  const ticks = backticksAround(body, 3);
  return `${ticks}${language}\n${body}\n${ticks}`;
}

/** A pipe ends a cell even inside code, unless an odd number of backslashes stands before it. */
export function tableRow(cells: readonly string[]): string {
  return `| ${cells.map((cell) => cell.replace(/(\\*)\|/g, "$1$1\\|")).join(" | ")} |`;
}

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** As many of the first `items` as fit in `budget` characters, with `gap` more for each. */
export function take(items: Iterable<string>, budget: number, gap = 1): string[] {
  const taken: string[] = [];
  let left = budget;
  for (const item of items) {
    left -= item.length + gap;
    if (left < 0) break;
    taken.push(item);
  }
  return taken;
}
