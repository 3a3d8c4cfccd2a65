import { once } from "node:events";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { issueClients } from "../../../src/base/pki/clients.js";
import { TalosLink } from "../../../src/drivers/talos/link.js";
import { quickBundle } from "../../support/bundle.js";

test("a machine that hangs up before it has seen the credential has not refused it", async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { talos } = await issueClients(await quickBundle());
  const link = new TalosLink({ node: { dial: `127.0.0.1:${server.address().port}` }, access: { talos } });
  await expect(link.acceptsCredential()).rejects.toThrow(/disconnected|ECONNRESET|EPIPE|closed the connection/);
});
