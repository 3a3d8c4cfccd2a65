// Stands in for `pulumi-resource-pulumi-nodejs`: starts the SDK's own dynamic provider, which reads the same arguments.
import { runSdk } from "./sdk.js";

runSdk("cmd/dynamic-provider");
