import { runStack } from "./components/index.js";

export = runStack();
