// The last section of docs/reference/commands.md. A test holds each name against the sources.
const ENVIRONMENT = `## Environment variables

| Variable | Meaning |
| --- | --- |
| \`FIRESTEEL_ONLY\` | Makes \`pulumi up\` change [only these nodes and groups](../guides/changes.md#changing-only-some-nodes), such as \`w1,rack2\`. |
| \`FIRESTEEL_DEBUG\` | With any value, a command that fails unexpectedly prints its stack trace. |
| \`FIRESTEEL_ADJUST\` | The path of a module whose \`adjust\` function rewrites the cluster before it is rendered. The lab sets it. |
| \`FIRESTEEL_SERVE\` | The arguments that the systemd unit \`firesteel.service\` passes to \`firesteel serve\`. |
| \`FIRESTEEL_KMS\` | Further arguments that the systemd unit \`firesteel-kms.service\` passes to \`firesteel serve\`. |

firesteel sets other \`FIRESTEEL_*\` variables itself, for [hooks](../guides/hooks.md) and inside
[the lab](../guides/lab.md). It also reads these variables of other programs:

| Variable | Used for |
| --- | --- |
| \`HTTPS_PROXY\`, \`HTTP_PROXY\`, \`NO_PROXY\` | The proxy for downloads, S3 and GitHub. |
| \`SOPS_AGE_KEY\`, \`SOPS_AGE_KEY_FILE\` | The age key that decrypts [SOPS files](../guides/sops.md). |
| \`GITHUB_TOKEN\`, or else \`GH_TOKEN\` | The token with which \`--post\` comments on a pull request. |
| \`GITHUB_API_URL\` | The API of GitHub Enterprise Server, for \`--post\`. |
| \`KUBECONFIG\`, \`TALOSCONFIG\`, \`TALOS_HOME\` | The file that \`--merge\` writes to. |
| \`MATCHBOX_*\` | Any flag of \`firesteel serve\` but \`--no-boot\` and \`--version\`, with its name in capitals and underscores. |
| \`XDG_CACHE_HOME\` | Where the lab keeps the programs that it installs, under \`firesteel/\`. The default is \`~/.cache\`. |
`;

module.exports = { ENVIRONMENT };
