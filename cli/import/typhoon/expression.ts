// The syntax tree of a Terraform expression, in which each piece of text has its value.
import { getExpressionAst, type TFExpressionSyntaxTree } from "@cdktf/hcl2json";
import { LIMITS } from "../../../components/spec/yaml.js";
import { Unknown } from "./functions.js";
import { isTooDeep } from "./terraform.js";

export type Expression = TFExpressionSyntaxTree.ExpressionType;

const ESCAPES: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t" };

export async function parseExpression(source: string): Promise<Expression> {
  const tree = isTooDeep(source) ? undefined : await getExpressionAst("file", source).catch(() => undefined);
  if (!tree) throw new Unknown("it cannot be parsed");
  decodeTexts(tree, Buffer.from(source), false);
  return tree;
}

/** The parser gives a piece of text as it is written. */
function decodeTexts(expression: Expression, source: Buffer, isQuoted: boolean, depth = 0): void {
  if (depth > LIMITS.depth) throw new Unknown(`it is nested deeper than the limit of ${LIMITS.depth} levels`);
  const { children, range } = expression;
  const at = (offset: number, length: number): string => source.toString("utf8", offset, offset + length);
  if (expression.type === "literalValue" && expression.meta.type === "string") {
    let text = expression.meta.value;
    // A ~ takes away the white space beside it, as far as the end of a line.
    if (at(range.start.byte - 2, 2) === "~}") text = text.replace(/^[ \t]*\n?/, "");
    if (/^[$%]\{~/.test(at(range.end.byte, 3))) text = text.replace(/\n$/, "").replace(/(?<![ \t])[ \t]+$/, "");
    expression.meta.value = unescaped(text, isQuoted);
    return;
  }
  // A template's range starts after its opening. The branch of an %{ if } is a template that has none.
  const written = expression.type === "template" ? expression.meta.value : "";
  const opening = at(range.start.byte, Buffer.byteLength(written)) === written ? "" : written;
  if (opening.startsWith("<<-")) throw new Unknown("it has an indented heredoc inside another expression");
  const isInQuotes = opening.startsWith('"') || (isQuoted && !opening.startsWith("<<"));
  for (const child of children) decodeTexts(child, source, isInQuotes, depth + 1);
}

function unescaped(written: string, isQuoted: boolean): string {
  const text = written.replace(/([$%])\1\{/g, "$1{");
  if (!isQuoted) return text;
  return text.replace(/\\(u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)/g, (_, code: string) =>
    code.length > 1 ? String.fromCodePoint(Number.parseInt(code.slice(1), 16)) : (ESCAPES[code] ?? code),
  );
}
