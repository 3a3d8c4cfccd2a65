import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

/**
 * Runs one of the SDK's own programs: the project's copy, else the one that firesteel was installed with.
 * @param seldomUsed files of the SDK that export only functions, to be loaded at the first call. They bring in
 * TypeScript's compiler and npm's resolver, which take longer to load than all the rest.
 */
export function runSdk(program: string, seldomUsed: readonly string[]): void {
  const sdk = dirname(require.resolve("@pulumi/pulumi/package.json", { paths: [process.cwd(), __dirname] }));
  for (const file of seldomUsed.map((name) => join(sdk, name)).filter((path) => existsSync(path))) defer(file);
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
