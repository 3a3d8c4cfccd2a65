import type { Os } from "../spec/model.js";
import type { Renderer } from "../spec/renderer.js";

/** Loaded on first use: a cluster of one system does not pay for the other's start-up. */
export function rendererFor(os: Os): Renderer {
  return os === "talos" ? require("../talos/index.js").talosRenderer : require("../flatcar/index.js").flatcarRenderer;
}
