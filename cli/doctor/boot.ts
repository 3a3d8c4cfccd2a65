import { access, constants } from "node:fs/promises";
import pLimit from "p-limit";
import type { BootEntry } from "../../components/spec/renderer.js";
import { openProfiles, type StoreSettings } from "../../providers/boot/profiles.js";
import { messageOf } from "../../providers/wait.js";
import { type Finding, fault, note, ok } from "./finding.js";

/** Also gives the MACs that the store holds to be installed. */
export async function checkStore(store: StoreSettings): Promise<{ finding: Finding; installed: Set<string> }> {
  const [subject, installed] = ["boot store", new Set<string>()];
  if (JSON.stringify(store).includes("${secret:"))
    return { installed, finding: note(subject, "not checked, since it takes a secret of the stack") };
  try {
    if (store.directory) await access(store.directory, constants.W_OK);
    const profiles = await openProfiles(store);
    const broken: string[] = [];
    const records = await profiles.list(({ message }) => broken.push(message)).finally(() => profiles.close());
    for (const { profile, state } of records)
      if (state === "installed") for (const mac of profile.macs) installed.add(mac);
    if (broken.length > 0) return { installed, finding: fault(subject, broken.join("; "), "repair or remove each") };
    return { installed, finding: ok(subject, `profiles in it: ${records.length}`) };
  } catch (error) {
    const fix = store.directory
      ? "boot.store.directory must be the boot server's --data-path, and writable from here"
      : "check the address and the certificates in boot.store";
    return { installed, finding: fault(subject, messageOf(error), fix) };
  }
}

/** The HTTP status, or why there is none. */
function statusOf(url: string): Promise<number | string> {
  return fetch(url, { method: "HEAD", redirect: "manual", signal: AbortSignal.timeout(15_000) }).then(
    ({ status }) => status,
    (error: Error) => messageOf(error.cause ?? error),
  );
}

export async function checkServer(url: string, entries: Iterable<BootEntry>): Promise<Finding[]> {
  const subject = "boot server";
  const health = await statusOf(`${url}/healthz`);
  if (typeof health === "string")
    return [fault(subject, `${url} does not answer (${health})`, 'start "firesteel serve", or correct boot.url')];
  let server = fault(subject, `${url}/healthz gives HTTP ${health}`, "look at the server's log");
  if (health === 200) server = ok(subject, `${url} is healthy`);
  if (health === 404) server = note(subject, `${url} answers, but has no /healthz; is it a stock matchbox?`);

  const paths = [...new Set([...entries].flatMap(({ assets }) => assets.map(({ path }) => path)))];
  const missing = await pLimit(8).map(paths, async (path) => {
    const status = await statusOf(`${url}/assets/${path}`);
    const fix = 'run "firesteel assets FILE --assets-path DIR" on the boot server';
    return status === 200 ? [] : [fault("boot assets", `${path} is not served (${status})`, fix)];
  });
  return [
    server,
    ...(missing.flat().length > 0 ? missing.flat() : [ok("boot assets", `all ${paths.length} are served`)]),
  ];
}
