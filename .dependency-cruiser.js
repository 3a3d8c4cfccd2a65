// The direction of imports, as docs/architecture.md draws it.
const only = (name, from, allowed, except) => ({
  name,
  severity: "error",
  from: { path: from, ...(except && { pathNot: except }) },
  to: { path: "^(index\\.ts|components|providers|cli|lab)", pathNot: allowed },
});
const pure = "^components/(spec|talos|flatcar|plan)/";

module.exports = {
  forbidden: [
    only("program-imports-components", "^index\\.ts$", "^components/"),
    only("spec-imports-libraries", "^components/spec/", "^components/spec/"),
    only("talos-imports-spec", "^components/talos/", "^components/(spec|talos)/"),
    only("flatcar-imports-spec", "^components/flatcar/", "^components/(spec|flatcar)/"),
    only("plan-imports-renderers", "^components/plan/", pure),
    only("components-import-resource-classes", "^components/", ["^components/", "^providers/resources\\.ts$"], pure),
    only("providers-import-no-component", "^providers/", [pure, "^providers/"]),
    only("lab-imports-no-command", "^lab/", [pure, "^(providers|lab)/"], "^lab/program\\.ts$"),
    {
      name: "pure-code-does-no-networking",
      severity: "error",
      from: { path: pure },
      to: { path: "(^|node_modules/)(@pulumi|@grpc|ssh2|etcd3|(node:)?(net|tls|https?|child_process)$)" },
    },
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } },
    },
  ],
  options: {
    tsPreCompilationDeps: true,
    doNotFollow: { path: "node_modules" },
    tsConfig: { fileName: "tsconfig.json" },
  },
};
