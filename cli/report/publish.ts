import { UserError } from "../../components/spec/problems.js";
import { postComment } from "../github/post.js";
import { findTarget } from "../github/target.js";
import type { Edit } from "./edit.js";
import { toMarkdown } from "./markdown.js";
import type { ReportOptions } from "./options.js";
import { buildReport } from "./report.js";
import { LEVELS, levelOf } from "./verdict.js";

/** Prints the report, posts it, and only then fails where `--fail-on` asks. */
export async function publish(edit: Edit, options: ReportOptions): Promise<void> {
  const report = buildReport({ ...edit, stack: options.stack ?? edit.stack });
  const markdown = toMarkdown(report);
  process.stdout.write(options.json ? `${JSON.stringify(report, null, 2)}\n` : markdown);
  if (options.post) {
    if (!report.stack) throw new UserError("--post does not know whose comment this is; give --stack NAME");
    console.error(await postComment(findTarget(process.env, options), report.stack, markdown));
  }
  const level = levelOf(report);
  if (level && options.failOn && LEVELS.indexOf(level) <= LEVELS.indexOf(options.failOn)) {
    throw new UserError(`--fail-on ${options.failOn}: ${report.verdict}`);
  }
}
