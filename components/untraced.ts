/**
 * Runs `register` with stack traces left empty. Pulumi takes several for each resource, which is a quarter of a large
 * program's time, and stores one in the state, where newer engines keep every frame. They would only point here.
 */
export function untraced<T>(register: () => T): T {
  const { prepareStackTrace } = Error;
  Error.prepareStackTrace = String;
  try {
    return register();
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}
