// `cacheblame run` has every Node process load this file. It sends the calls that go to a provider's own address
// through the proxy. It acts once the program has chosen that address, so no call can end up at another server.
"use strict";

const providers = Object.entries(JSON.parse(process.env.CACHEBLAME_RUN_PROVIDERS || "{}"));
const original = globalThis.fetch;

if (original && providers.length) {
  globalThis.fetch = function fetch(resource, options) {
    const url = typeof resource === "string" || resource instanceof URL ? String(resource) : "";
    const [provider, proxy] = providers.find(([address]) => url.startsWith(`${address}/`)) ?? [];
    // A dispatcher is the program's own way to reach the provider, such as through another proxy.
    const isRedirected = provider && String(options?.method).toUpperCase() === "POST" && !options.dispatcher;
    return original(isRedirected ? proxy + url.slice(provider.length) : resource, options);
  };
}
