// What a preview has told the operator. A thing counts only where its plain text says it, or warns that it may not.
import type { Result } from "../stack.js";

export type Action = "change" | "drain" | "reboot" | "set up" | "wipe" | "switch on" | "switch off" | "reset";

export interface Announcement {
  allows(node: string, action: Action): boolean;
  namesHook(node: string, hook: string): boolean;
  /** It said that the Kubernetes API goes away while this node reboots. */
  warnsOfOutage(node: string): boolean;
}

export const SILENCE: Announcement = { allows: () => false, namesHook: () => false, warnsOfOutage: () => false };

/** Whether the text has this name as a word of its own, and not as part of `dead-w1` or `w10`. */
export const mentions = (text: string, name: string): boolean =>
  text.split(/[^\w.-]+/).some((word) => word.replace(/\.$/, "") === name);

const WORDS: Record<Action, RegExp> = {
  change: /./,
  drain: /\bdrain/,
  reboot: /\breboot|(is|,) wiped/,
  "set up": /set up|installed anew/,
  wipe: /(is|,) wiped/,
  "switch on": /is switched on/,
  "switch off": /is switched off/,
  reset: /or reset by its BMC/,
};

/** After this warning the operator has to read the deletions, of which the comment still tells in full. */
function unnamedRemovals({ output, steps }: Result): string[] {
  if (!output.includes("a removal that an earlier run left undone may not be named")) return [];
  return steps.flatMap(({ op, node, plan }) => (op === "delete" && plan ? `${node}: ${plan.summary}` : []));
}

export function announcementOf(preview: Result): Announcement {
  const { output, steps } = preview;
  const lines = [...output.split("\n"), ...unnamedRemovals(preview)];
  const says = (node: string, words: RegExp) =>
    lines.some((line) => line.startsWith(`${node}: `) && !line.startsWith(`${node}: paused`) && words.test(line));
  return {
    allows(node, action) {
      const { plan } = steps.find((step) => step.kind === "Machine" && step.node === node && step.plan) ?? {};
      if (action === "wipe" && says(node, /installed whatever its disk holds/)) return true;
      const isUnlisted = !steps.some((step) => step.kind === "Machine" && step.node === node);
      if (action === "change" && isUnlisted && output.includes("not in this file is rotated too")) return true;
      // The pull request's comment is made from the plan.
      const isInPlan = action === "wipe" ? plan?.wipes : action !== "reboot" || (plan?.reboots ?? plan?.wipes);
      return says(node, WORDS[action]) && (!plan || isInPlan === true);
    },
    // A hook that is a resource has a row of its own in the preview.
    namesHook: (node, hook) =>
      (hook === "healthCheck" && lines.some((line) => line.includes("the health check"))) ||
      says(node, new RegExp(`\\b${hook}\\b`)) ||
      steps.some((step) => step.kind === hook && step.node === node && step.op !== "same"),
    warnsOfOutage: (node) => lines.some((line) => /outage of the Kubernetes API/.test(line) && mentions(line, node)),
  };
}

/** To the one who types `destroy`, the deletion of a Machine is its wipe. */
export function announcementOfDestroy({ steps }: Result): Announcement {
  const deletes = (node: string, kind: string) =>
    steps.some((step) => step.op === "delete" && step.kind === kind && step.node === node);
  return {
    allows: (node, action) => ["drain", "reboot", "wipe", "switch off"].includes(action) && deletes(node, "Machine"),
    namesHook: (node, hook) => hook === "afterRemove" && deletes(node, hook),
    warnsOfOutage: () => false,
  };
}

/** A restore may do anything to the control planes. That it named each wipe is checked when it has ended. */
export function announcementOfRestore(controlPlanes: readonly string[]): Announcement {
  return { ...SILENCE, allows: (node) => controlPlanes.includes(node) };
}
