import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

/** The folder of the SDK that a program in `directory` loads. As in Pulumi's own plugins, no other copy will do. */
export function locateSdk(directory: string): string {
  return dirname(require.resolve("@pulumi/pulumi/package.json", { paths: [directory] }));
}

/**
 * Files of the SDK that export only functions, and are loaded at the first call. They bring in TypeScript's compiler
 * and npm's resolver, which take longer to load than all the rest.
 */
const SELDOM_USED = ["runtime/closure/codePaths.js", "runtime/closure/serializeClosure.js"];

/** Runs one of the SDK's own programs, for the Pulumi program in the working directory. */
export function runSdk(program: string): void {
  const sdk = locateSdk(process.cwd());
  for (const file of SELDOM_USED.map((name) => join(sdk, name)).filter((path) => existsSync(path))) defer(file);
  require(join(sdk, program));
}

function defer(file: string): void {
  const forward =
    (name: string | symbol) =>
    (...args: unknown[]): unknown => {
      if (require.cache[file] === deferred) delete require.cache[file];
      return require(file)[name](...args);
    };
  const deferred = { loaded: true, exports: new Proxy({}, { get: (_, name) => forward(name) }) } as NodeJS.Module;
  require.cache[file] = deferred;
}
