// Keeps what the reader has set in the address, after the #, which no server is sent.
// A part gives `write`, which returns [name, value] pairs, and `read`, which must check what it gets.
const address = (() => {
  const parts = [];
  const given = () => new URLSearchParams(location.hash.slice(1));

  function save() {
    const state = String(new URLSearchParams(parts.flatMap(({ write }) => write()))).replaceAll("%2C", ",");
    try {
      if (state || location.hash.includes("=")) history.replaceState(null, "", `#${state}`);
    } catch {} // a sandboxed frame has no address of its own
  }

  // A link to a section replaces the state, which is then put back.
  addEventListener("hashchange", () => (location.hash.includes("=") ? parts.forEach(({ read }) => read(given())) : save()));

  function keep(section, write, read) {
    parts.push({ write, read });
    read(given());
    const isNew = performance.getEntriesByType("navigation")[0]?.type === "navigate";
    if (isNew && write().length) section.scrollIntoView();
  }

  return { keep, save };
})();
