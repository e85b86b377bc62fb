// `cacheblame run` has every Node process load this file. It sends the calls that go to a provider's own address
// through the proxy. It acts once the program has chosen that address, so no call can end up at another server.
"use strict";

const read = (variable) => JSON.parse(process.env[variable] || "{}");
// Each of these is a list of pairs: an upstream's own URL, and the proxy's URL for it.
const providers = Object.entries(read("CACHEBLAME_RUN_PROVIDERS"));
const redirects = Object.values(read("CACHEBLAME_RUN_REDIRECTS"));
const toDirect = [...providers, ...redirects].map(([own, proxy]) => [proxy, own.replace(/\/+$/, "")]);
const original = globalThis.fetch;

function replaced(url, pairs) {
  const [from, to] = pairs.find(([start]) => url.startsWith(`${start}/`)) ?? [];
  return from && to + url.slice(from.length);
}

// Whether the program sends through another proxy or to a mock, neither of which could reach our proxy.
function hasOwnRoute(options) {
  const dispatchers = [options.dispatcher, globalThis[Symbol.for("undici.globalDispatcher.1")]];
  return dispatchers.some((each) => /^(Proxy|Socks5Proxy|Mock|Snapshot)Agent$/.test(each?.constructor?.name));
}

if (original && toDirect.length) {
  globalThis.fetch = function fetch(resource, options) {
    const url = typeof resource === "string" || resource instanceof URL ? String(resource) : "";
    const mayRedirect = String(options?.method).toUpperCase() === "POST" && !hasOwnRoute(options);
    const proxied = (mayRedirect && replaced(url, providers)) || url;
    const direct = replaced(proxied, toDirect);
    if (!direct) return original(resource, options);
    // The proxy ends with the command, and this process may live on. A refused connection has sent nothing.
    return original(proxied, options).catch((error) =>
      error?.cause?.code === "ECONNREFUSED" ? original(direct, options) : Promise.reject(error),
    );
  };
}
