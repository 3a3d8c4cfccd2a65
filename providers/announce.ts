// The lines by which plain `pulumi preview` says what happens to each machine.
import { planNode } from "../src/plan/consequence.js";
import { orderOf } from "../src/plan/order.js";
import { describeOrder } from "../src/plan/order-text.js";
import type { NodePlan, NodeRecord } from "../src/state/records.js";
import type { Run } from "./run.js";
import type { Session } from "./session.js";

const INSTALL = "; a machine that does not run in this cluster yet gets an install, which overwrites its disk";

export function announcePlan(session: Session, name: string, plan: NodePlan): void {
  if (plan.summary === "paused" || (plan.consequence === "nothing" && !plan.paused)) return;
  session.announce(`${name}: ${plan.summary}${plan.consequence === "create" && !plan.takesOver ? INSTALL : ""}`);
}

const SYNCS = {
  talos:
    "Talos's bootstrap manifests (kube-proxy, CoreDNS, flannel, inline and extra ones) are applied again, over changes made by hand, and pods whose settings change restart",
  flatcar: "flannel is applied again where it is used, and kube-proxy may restart",
};

/** Given a control plane whose change the bootstrap manifests have yet to follow. */
export function announceSync(session: Session, { clusterName, os }: NodeRecord): void {
  session.announce(
    `cluster ${clusterName}: after the last machine, ${SYNCS[os]}; what is turned off or taken out is NOT deleted`,
  );
}

/** Once for each node, whichever resource knows of its removal first. */
export function announceRemoval(session: Session, run: Run, node: NodeRecord, proviso?: string): void {
  if (run.removing.has(node.name)) return;
  run.removing.add(node.name);
  const { summary } = planNode({ node, config: {}, digests: {} }, undefined, run.roster?.settings.acknowledge);
  session.announce(`${node.name}: ${summary}${proviso ? `, ${proviso}` : ""}`);
}

/** Once every node has its plan. An `up` gets that far only when its earlier waves are done, and then says nothing. */
export function announceOrder(session: Session, run: Run): void {
  const { roster, plans, departed, removing } = run;
  if (!roster || session.isApplying || plans.size < roster.nodes.length || run.reviews.size > 0) return;
  const { acknowledge } = roster.settings;
  const staying = roster.nodes.map((node) => ({ node, plan: plans.get(node.name) as NodePlan }));
  const removed = departed
    .filter(({ name }) => removing.has(name))
    .map((node) => ({ node, plan: planNode({ node, config: {}, digests: {} }, undefined, acknowledge) }));
  const order = orderOf(roster, [...staying, ...removed]);
  if (order) session.announce(describeOrder(order));
}

/** A killed creation saves no Machine, whatever it has written, and so there is nothing for Pulumi to delete. */
export function warnOfMissingMachine(run: Run, name: string): void {
  if (run.withoutMachine.has(name)) return;
  run.withoutMachine.add(name);
  run.env.reporter.warn(
    `${name}: no run has been seen to finish its creation, and without a Machine in the state it is NOT wiped; if it was given its config, it keeps the cluster's secrets, so put it back for one up before you remove it`,
  );
}
