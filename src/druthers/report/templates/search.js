// Finds items, active or idle. It only copies rows, so a label never becomes markup.
{
  const MOST = 50;
  const SPELLED = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ" };
  const plain = (text) =>
    text
      .replace(/['"`´ʹʻʼ′″‘’‚‛“”„]/g, "")
      .normalize("NFKD")
      .toLowerCase()
      .replace(/\p{M}/gu, "")
      .replace(/[\p{Pd}\s]+/gu, " ")
      .replace(/./g, (letter) => SPELLED[letter] ?? letter);
  const search = document.getElementById("search");
  const [field, status, results] = ["input", "p", "div"].map((part) => search.querySelector(part));
  const rows = Array.from(document.querySelectorAll(".searched tbody tr"), (row) => ({
    row,
    label: plain(row.querySelector(".text").firstChild?.textContent ?? ""),
    kind: row.closest("#idle") ? "idle" : "active",
  }));

  // In a copy of the table that needs most room.
  function tableOf(hits) {
    const needs = (own) => own.style.getPropertyValue("--needs");
    const [widest] = hits.map(({ row }) => row.closest(".scroll")).sort((a, b) => needs(b) - needs(a));
    const [frame, table] = [widest.cloneNode(), document.createElement("table")];
    table.append(widest.querySelector("thead").cloneNode(true));
    table.createTBody().append(...hits.map(({ row }) => row.cloneNode(true)));
    frame.append(table);
    return frame;
  }

  function show() {
    const words = plain(field.value).split(" ").filter(Boolean);
    const hits = words.length ? rows.filter(({ label }) => words.every((word) => label.includes(word))) : [];
    // A label typed in full comes first, however many others hold it.
    hits.sort((a, b) => (b.label === words.join(" ")) - (a.label === words.join(" ")));
    const kinds = ["active", "idle"].map((kind) => hits.slice(0, MOST).filter((hit) => hit.kind === kind));
    results.replaceChildren(...kinds.filter((own) => own.length).map(tableOf));
    const counts = `${hits.length.toLocaleString("en")} of the ${rows.length.toLocaleString("en")} items listed`;
    const found = `Found ${counts} for “${field.value.trim()}”${hits.length > MOST ? `; here are ${MOST}` : ""}.`;
    status.textContent = words.length ? found : "";
  }

  field.addEventListener("input", show);
  field.addEventListener("change", address.save);
  search.hidden = false;
  address.keep(
    search,
    () => (field.value ? [["find", field.value]] : []),
    (state) => {
      field.value = (state.get("find") ?? "").slice(0, field.maxLength);
      show();
    },
  );
}
