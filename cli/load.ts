import { type BuiltCluster, buildCluster } from "../components/plan/build.js";
import { loadCluster } from "../components/spec/load.js";
import { formatProblem, Problems } from "../components/spec/problems.js";

/** Loads and renders a cluster file. Warnings go to standard error; all errors are thrown as one. */
export function loadOrFail(file: string): BuiltCluster {
  const problems = new Problems();
  const spec = loadCluster(file, problems);
  const built = spec && buildCluster(spec, problems);
  for (const warning of problems.warnings) console.error(formatProblem(warning));
  problems.throwIfErrors();
  return built as BuiltCluster;
}
