import { expect, test } from "vitest";
import { createProgram } from "../../src/cli/program.js";
import { firesteel } from "../support/run.js";

const everyUnder = (command) => command.commands.flatMap((each) => [each, ...everyUnder(each)]);
const pathOf = (command) => (command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name());

function program() {
  const root = createProgram();
  for (const command of [root, ...everyUnder(root)]) command.configureOutput({ writeErr: () => {} });
  return root;
}

/** Parses a line as the real command does, and says whose action it would run. */
function commandOf(line) {
  const root = program();
  let called;
  for (const command of everyUnder(root)) command.action(() => (called = pathOf(command)));
  root.parse(line.trim().split(/ +/).slice(1), { from: "user" });
  return called;
}

test.each(everyUnder(program()).map((command) => [pathOf(command), command]))(
  "the help of %s has examples, and each is a right call of it",
  (path, command) => {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const examples = help.split(/^Examples?:$/m)[1]?.match(/(?<=^ +|[|&] )firesteel [^|&>\n]+/gm) ?? [];
    expect(examples.map(commandOf)).toContainEqual(expect.stringContaining(path));
  },
);

test.each(["restore --witout cp2", "assets cluster.yaml", "machines rearm"])("%s would not pass as one", (line) => {
  expect(() => commandOf(`firesteel ${line}`)).toThrow(/^error: /);
});

test("every argument and flag has a description, since the reference is made from them", () => {
  const bare = everyUnder(program()).filter(({ options, registeredArguments }) =>
    [...options, ...registeredArguments].some(({ description }) => !description),
  );
  expect(bare.map(pathOf)).toEqual([]);
});

test.each(["nothing", "validate", "doctor a --stack b"])('"firesteel %s" is a wrong call', async (line) =>
  expect((await firesteel(line.split(" "))).status).toBe(2),
);

test("the lab says where the command to run belongs", async () =>
  expect((await firesteel("lab a.yaml pulumi up --yes".split(" "))).stderr).toContain("put -- before the command"));
