import { BaseSequencer } from "vitest/node";

const SLOW =
  /\/e2e\/|\/test\/(sim|contract|manual)\/|\/(qemu|vm|ipxe|restore|restore-lock|comment-lab|adoption|real-engine|doctor|driver|wipe|install)\.test\./;
/** Each takes about half of the whole run. */
const SLOWEST = /\/(histories|runbooks)\.test\./;

/** A fresh clone has no timings, so Vitest goes by a file's size, and would end with a small, slow file beside idle cores. */
export class SlowFirst extends BaseSequencer {
  async sort(files) {
    const slowness = ({ moduleId }) => Number(SLOW.test(moduleId)) + Number(SLOWEST.test(moduleId));
    return (await super.sort(files)).sort((a, b) => slowness(b) - slowness(a));
  }
}
