// Errors that end a program from inside an Output. The SDK mishandles ordinary ones there in two ways.
import * as pulumi from "@pulumi/pulumi";

/** The SDK tells a repeated error by its identity, and several Outputs may find the same fault. */
const made = new Map<string, pulumi.RunError>();

/** Pulumi prints it once, and as it is. */
export function failure(message: string): pulumi.RunError {
  const known = made.get(message);
  if (known) return known;
  const error = new pulumi.RunError();
  made.set(message, error);
  // The SDK has Node colour the stack, and Node runs out of memory on the frame `node_modules/@pulumi/output.ts`.
  error.stack = message;
  // The SDK puts "error serializing property" before the message, once for each input that waits for the value.
  return Object.defineProperty(error, "message", { get: () => message, set: () => undefined });
}

/**
 * Wraps the callback of an `apply` that may throw.
 * @param isExplained whether an error's message is enough; any other is shown with its frames outside the SDK
 */
export function guarded<Value, Result>(
  callback: (value: Value) => Result,
  isExplained: (error: Error) => boolean = () => false,
): (value: Value) => Result {
  return (value) => {
    try {
      return callback(value);
    } catch (error) {
      if (!(error instanceof Error)) throw failure(String(error));
      const { message, stack = message } = error;
      if (isExplained(error) || pulumi.RunError.isInstance(error)) throw failure(message);
      throw failure(stack.replace(/\n +at .*node_modules[\\/]@pulumi[\\/].*/g, ""));
    }
  };
}
