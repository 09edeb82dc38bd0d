// What a view shows is in the address, as in #/queue/jobs?match=48377, so that it can be shared.

export function address() {
  const [path] = location.hash.split("?", 1);
  const [, kind = "", name = ""] = path.split("/");
  const parameters = Object.fromEntries(new URLSearchParams(location.hash.slice(path.length)));
  return { path: path || "#/", kind, name, parameters };
}

// Back returns to the former address, unless it is replaced.
export function setParameters(parameters, { replace = false } = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const hash = address().path + (query.size ? `?${query}` : "");
  history[replace || hash === location.hash ? "replaceState" : "pushState"](history.state, "", hash);
}

// The page is empty when the browser would do this itself.
history.scrollRestoration = "manual";
export const noteScroll = () => history.replaceState({ scrollY }, "");
export const restoreScroll = () => scrollTo(0, history.state?.scrollY ?? 0);
