// Keeps the page up to date, asks before a change that needs it, and provides the "/" shortcut.
{
  const INTERVAL = 3000;
  const PATIENCE = 15000;
  const content = document.getElementById("content");
  const button = document.getElementById("live");
  let wanted = sessionStorage.getItem("asyncjobs-live") !== "off";

  // Changes only what differs, so that focus, scroll positions and opened tracebacks stay as they are.
  function patch(shown, fresh) {
    if (shown.isEqualNode(fresh)) return;
    // A form that now does something else must not inherit the focus, and with it the next Enter.
    const sameThing = shown.nodeName === fresh.nodeName && shown.id === fresh.id && shown.action === fresh.action;
    if (!sameThing || shown.nodeType !== Node.ELEMENT_NODE) return shown.replaceWith(fresh);

    for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === shown.getAttribute(name)) continue;
      if (value === null) shown.removeAttribute(name);
      else shown.setAttribute(name, value);
    }
    const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
    after.forEach((child, place) => (before[place] ? patch(before[place], child) : shown.append(child)));
    before.slice(after.length).forEach((child) => child.remove());
  }

  // Rows must not move from under someone who is about to click one, or is selecting text.
  function inUse() {
    const pointed = matchMedia("(hover: hover)").matches && content.querySelector("[data-steady] :is(a, button):hover");
    const selected = !getSelection().isCollapsed && content.contains(getSelection().anchorNode);
    return pointed || selected || content.querySelector("[data-steady] :focus-visible");
  }

  function show(state) {
    button.textContent = button.dataset.state = wanted ? state : "Paused";
  }

  async function refresh() {
    if (inUse()) return "Held";
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    // A sign-in page is no fresh copy, while a 404 is how a job's page learns that the job is gone.
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("content");
    if (!fresh || !(response.ok || response.status === 404)) return "Offline";
    if (inUse()) return "Held";
    if (wanted) patch(content, fresh);
    return "Live";
  }

  async function tick() {
    if (wanted && !document.hidden) show(await refresh().catch(() => "Offline"));
    setTimeout(tick, INTERVAL);
  }

  if (button) {
    button.hidden = false;
    button.addEventListener("click", () => {
      wanted = !wanted;
      sessionStorage.setItem("asyncjobs-live", wanted ? "on" : "off");
      show("Live");
    });
    show("Live");
    setTimeout(tick, INTERVAL);
  }

  // A notice is news once: not after a reload, nor in a link that is passed on.
  const address = new URL(location);
  address.searchParams.delete("notice");
  history.replaceState(null, "", address);

  addEventListener("submit", (event) => {
    const question = event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
    event.preventDefault();
    document.getElementById("go-to").focus();
  });
}
