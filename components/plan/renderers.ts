import { flatcarRenderer } from "../flatcar/index.js";
import type { Os } from "../spec/model.js";
import type { Renderer } from "../spec/renderer.js";
import { talosRenderer } from "../talos/index.js";

export function rendererFor(os: Os): Renderer {
  return os === "talos" ? talosRenderer : flatcarRenderer;
}
