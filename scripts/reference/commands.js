// docs/reference/commands.md, from the definitions that parse the command line and print its help.
const load = require("../../bin/load.js");
const { ENVIRONMENT } = require("./environment.js");
const { code, GENERATED, table } = require("./markdown.js");

const { createProgram } = load("src/cli/program.js");

const pathOf = (command) => (command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name());
const fence = (language, text) => `\`\`\`${language}\n${text}\n\`\`\``;
const capital = (text) => text.replace(/^[a-z]+\b(?![.:]\w)/, (word) => word[0].toUpperCase() + word.slice(1));

/** Help is written for a terminal: it starts in lower case, and has few marks around what is typed. */
function prose(text) {
  const marked = text
    .replace(/`[^`]*`|"([^"]+)"|\S*<\w+>\S*|https:\/\/\S+|(?<![\w-])--[a-z][a-z-]*/g, (typed, quoted) =>
      typed.startsWith("`") ? typed : code(quoted ?? typed),
    )
    .trim();
  return marked && capital(marked).replace(/(?<![.?])$/, ".");
}

/** The meaning and the default of an argument or a flag. A default that is no plain value ends its description. */
function cellsOf({ description, defaultValue, argChoices }) {
  const [, meaning, worded] = /^(.*?)(?: \(default: (.*)\))?$/.exec(description);
  const choices = argChoices ? `One of ${argChoices.map(code).join(", ")}.` : "";
  return [`${prose(meaning)} ${choices}`.trim(), worded ?? (defaultValue === undefined ? "" : code(defaultValue))];
}

function argumentRow(argument) {
  const name = `${argument.name()}${argument.variadic ? "..." : ""}`;
  return [code(argument.required ? `<${name}>` : `[${name}]`), ...cellsOf(argument)];
}

function flagRow(option, command) {
  const [meaning, preset] = cellsOf(option);
  const rivals = command.options.filter((other) => option.conflictsWith.includes(other.attributeName()));
  const conflict = rivals.length > 0 ? ` Not with ${rivals.map(({ long }) => code(long)).join(", ")}.` : "";
  return [code(option.flags), meaning + conflict, option.mandatory ? "required" : preset];
}

const flagRows = (command) => command.options.map((option) => flagRow(option, command));
const listOf = (items) => new Intl.ListFormat("en-GB").format(items.map(code));

/** So many commands have this flag that the page's introduction describes it. */
const isStackFlag = ({ long, description }) => long === "--stack" && /^the Pulumi stack \(/i.test(description);
const ownFlags = (command) => command.options.filter((option) => !isStackFlag(option));

/** The first command beside this one that has most of its flags. Those are then only named, with a link to it. */
function sharedFlags(command) {
  const { commands } = command.parent;
  for (const earlier of commands.slice(0, commands.indexOf(command))) {
    const theirs = flagRows(earlier).map(String);
    const options = ownFlags(command).filter((option) => theirs.includes(String(flagRow(option, command))));
    if (options.length < 2 || options.length <= ownFlags(command).length / 2) continue;
    const names = listOf(options.map(({ long }) => long));
    const link = `[${code(pathOf(earlier))}](#${pathOf(earlier).replaceAll(" ", "-")})`;
    return { options, text: [`The command takes ${names} as ${link} does.`] };
  }
  return { options: [], text: [] };
}

/** What `--help` prints below the flags: paragraphs, and indented blocks that each have a title. */
function notesOf(command) {
  let help = "";
  command.configureHelp({ formatHelp: () => "" });
  command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
  return help
    .trim()
    .split("\n\n")
    .map((paragraph) => {
      const [, title, lines] = /^(\w+):\n(.*)$/s.exec(paragraph) ?? [];
      return title ? { title, text: lines.replace(/^ {2}/gm, "") } : { text: paragraph };
    });
}

function noteText({ title, text }) {
  if (!title) return prose(text);
  return /^Examples?$/.test(title) ? fence("sh", text) : `${title}:\n\n${fence("text", text)}`;
}

function sectionsOf(command, depth, shownAbove = []) {
  const shared = sharedFlags(command);
  const rows = [
    ...command.registeredArguments.map(argumentRow),
    ...ownFlags(command)
      .filter((option) => !shared.options.includes(option))
      .map((option) => flagRow(option, command)),
  ];
  const isOnlyAGroup = command.commands.length > 0 && rows.length === 0;
  const notes = isOnlyAGroup ? [] : notesOf(command).map(noteText);
  return [
    `${"#".repeat(depth)} ${pathOf(command)}`,
    prose(command.description()),
    ...(rows.length > 0 ? [table(["Argument or flag", "Meaning", "Default"], rows)] : []),
    ...shared.text,
    ...notes.filter((note) => !shownAbove.includes(note)),
    ...command.commands.flatMap((subcommand) => sectionsOf(subcommand, depth + 1, notes)),
  ];
}

function commandsText() {
  const { commands } = createProgram();
  const index = commands.map((command) => [
    `[${code(command.name())}](#firesteel-${command.name()})`,
    prose(command.summary() || command.description()),
  ]);
  const onStack = commands.filter((command) =>
    [command, ...command.commands].some(({ options }) => options.some(isStackFlag)),
  );
  return `# Commands

${GENERATED}

This page lists every \`firesteel\` command, as \`firesteel COMMAND --help\` does, and the
[environment variables](#environment-variables). In a project, run them as \`npx firesteel\`. An argument in \`<>\` is
required, one in \`[]\` is optional, and \`...\` means one or more.

The exit status is 0 for success, 1 for a failure, and 2 for a mistake on the command line.

These commands work on the selected Pulumi stack, or on the one that \`-s\` or \`--stack <name>\` names:
${listOf(onStack.map((command) => command.name()))}.

${table(["Command", "Purpose"], index)}

${commands.flatMap((command) => sectionsOf(command, 2)).join("\n\n")}

${ENVIRONMENT}`;
}

module.exports = { commandsText };
