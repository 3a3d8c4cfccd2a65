// Stands in for `pulumi-resource-pulumi-nodejs`: starts the SDK's own dynamic provider, which reads the same arguments.
import { resolveSdk } from "./sdk.js";

require(resolveSdk("cmd/dynamic-provider", process.cwd()));
