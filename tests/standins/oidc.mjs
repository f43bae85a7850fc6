// The real oidc-provider, on a free loopback port. It prints its issuer, then a line for each event that tests count.
import { createServer } from "node:http";
import { createRequire } from "node:module";

const { default: Provider, errors } = await import(createRequire(`${process.cwd()}/`).resolve("oidc-provider"));
const options = JSON.parse(process.argv[2]);
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;
console.info = console.warn = () => {};

const provider = new Provider(issuer, {
  clients: [{ client_id: "notes", client_secret: "notes-secret", grant_types: [], response_types: [] }],
  claims: { openid: ["sub"], email: ["email"] },
  findAccount: (context, sub) => ({ accountId: sub, claims: () => ({ sub, email: `${sub}@example.com` }) }),
  extraClientMetadata: {
    properties: ["checked"],
    validator(context, key, value, metadata) {
      if (options.refuse_redirects && metadata.redirect_uris?.length) {
        throw new errors.InvalidClientMetadata("redirect_uris must be allowed by an admin");
      }
    },
  },
  features: {
    registration: { enabled: true },
    deviceFlow: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true, allowedPolicy: () => true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (context, audience) => ({ scope: "read write", audience, accessTokenTTL: options.seconds }),
    },
  },
});
provider.on("grant.success", (context) => console.log(context.oidc.params.grant_type));
provider.on("registration_create.success", () => console.log("registration"));
server.on("request", provider.callback());
process.stdin.on("end", () => process.exit()).resume();
console.log(issuer);
