// What the language host starts: the SDK's own runner of a Pulumi program.
import { runSdk } from "./sdk.js";

runSdk("cmd/run");
