// The what-if form. It sets only text and values, so a label never becomes markup.
{
  const PAUSE = 200; // milliseconds before the slower intervals
  const section = document.getElementById("simulator");
  const [list, controls, misfit] = [".products", ".controls", "#misfit"].map((part) => section.querySelector(part));
  const [add, restart, mayDecline] = controls.querySelectorAll("button, input");
  const study = JSON.parse(section.querySelector("script").textContent);
  const shares = sharesOf(study);
  // A card's place in the scenario, whose lift it keeps whatever is changed; or -N for new product N.
  const origins = new Map();
  let [isChanged, timer] = [false, 0];

  function element(tag, properties, ...children) {
    const own = Object.assign(document.createElement(tag), properties);
    own.append(...children);
    return own;
  }

  function card(name, ...fields) {
    const result = [element("output", {}), element("span", { className: "soft interval" }), element("meter", {})];
    result[2].ariaHidden = "true";
    return element("fieldset", {}, element("legend", {}, name), ...result, element("p", { className: "money" }), ...fields);
  }

  function field({ name, levels, optional }, value) {
    const choices = [...levels.map((level, at) => new Option(level, at)), ...(optional ? [new Option("(does not apply)", "")] : [])];
    const input = levels.length ? element("select", {}, ...choices) : element("input", { type: "number", step: "any", required: !optional });
    input.value = value ?? "";
    input.ariaLabel = name;
    // A menu would clip a long level, so it lies unseen over the level's text, which wraps.
    const box = levels.length ? element("span", { className: "menu" }, element("span", { ariaHidden: "true" }), input) : input;
    return element("label", {}, element("span", {}, name), box, element("small", { className: "caution", role: "status" }));
  }

  const declining = card("None of these");
  const cards = () => [...list.children].filter((own) => own !== declining);
  const inputs = (own) => [...own.querySelectorAll("input, select")];
  const valuesOf = (own) => inputs(own).map(({ value }) => (value === "" ? null : Number(value)));

  // As `Base.inherited` gives it.
  function liftOf(product) {
    const apart = (own, gaps) => gaps.reduce((sum, gap, at) => sum + gap * (own?.[at] !== product?.[at]), 0);
    const alike = study.base.map(([own], row) => (!own === !product ? 1 - apart(own, study.gaps[row]) : 0));
    const most = Math.max(0, ...alike);
    const nearest = study.base.filter((_, row) => alike[row] === most);
    return nearest.reduce((sum, [, lift]) => sum + (most * lift) / nearest.length, 0);
  }

  // Why no answer supports this value of a product, as `caution_of_combinations` finds it.
  function untested(product, at) {
    const [{ levels, knots }, value] = [study.attributes[at], product[at]];
    const outside = (range, of) => (value < range[0] || value > range.at(-1) ? [`Outside the tested range, ${range[0]} to ${range.at(-1)}${of}.`] : []);
    const combined = study.restrictions.flatMap(([by, level, restricted, range, apart]) => {
      const other = `“${study.attributes[by].levels[level]}”`;
      if (restricted !== at || product[by] !== level) return [];
      return levels.length ? (apart.includes(value) ? [`“${levels[value]}” was never shown with ${other}.`] : []) : outside(range, `, for ${other}`);
    });
    const [fault] = value === null ? [] : [...outside(knots, ""), ...combined];
    return fault ? `${fault} No answer supports these shares.` : "";
  }

  // What a product earns from one person. A number whose cost is not listed has no profit.
  function earnings(product, share) {
    const price = product?.[study.price] ?? null;
    if (price === null) return [];
    const added = ([at, listed]) => new Map(listed).get(product[at]) ?? (study.attributes[at].levels.length || product[at] === null ? 0 : NaN);
    const cost = study.costs?.added.reduce((sum, own) => sum + added(own), study.costs.base);
    const digits = Math.abs(price) < 1 ? { maximumSignificantDigits: 3 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
    const line = (name, gain) => element("span", {}, `${name} a person: ${isNaN(gain) ? "no cost given" : (gain * share).toLocaleString("en", digits)}`);
    return [line("Revenue", price), ...(study.costs ? [line("Profit", price - cost)] : [])];
  }

  function addProduct(values, origin) {
    const remove = element("button", { type: "button" }, "Remove");
    const name = study.names[origin] ?? `New product ${-origin}`;
    const own = card(name, ...study.attributes.map((attribute, at) => field(attribute, values[at])), remove);
    remove.addEventListener("click", () => {
      own.remove();
      add.disabled = false;
      add.focus({ preventScroll: true });
      change();
    });
    origins.set(list.insertBefore(own, declining), origin);
  }

  function show(all, offered, results) {
    const percent = (share) => (100 * share).toFixed(1);
    all.forEach((own, at) => {
      const [share, low, high] = results[at] ?? [];
      own.querySelector("output").textContent = results[at] ? `${percent(share)}%` : "–";
      own.querySelector(".interval").textContent = high ? `90%: ${percent(low)}–${percent(high)}` : "";
      own.querySelector(".money").replaceChildren(...(results[at] ? earnings(offered[at], share) : []));
      own.querySelector("meter").value = share ?? 0;
    });
  }

  function update() {
    clearTimeout(timer);
    const products = cards().map(valuesOf);
    declining.hidden = !mayDecline.checked;
    add.disabled = products.length >= study.most;
    for (const own of cards()) own.querySelector("button").disabled = products.length < 2;
    cards().forEach((own, row) =>
      inputs(own).forEach((input, at) => {
        const note = input.closest("label").lastChild;
        const text = input.validity.valid ? untested(products[row], at) : "Fill in a number.";
        if (note.textContent !== text) note.textContent = text;
        if (input.selectedOptions) input.previousSibling.textContent = input.selectedOptions[0].text;
      }),
    );
    const [all, offered] = mayDecline.checked ? [[...cards(), declining], [...products, null]] : [cards(), products];
    const complete = cards().flatMap(inputs).every((input) => input.validity.valid);
    const lifted = all.map((own, at) => study.market[origins.get(own)]?.[1] ?? liftOf(offered[at]));
    show(all, offered, complete ? shares(offered, lifted, false) : []);
    if (complete) timer = setTimeout(() => show(all, offered, shares(offered, lifted, true)), PAUSE);
  }

  function change() {
    [isChanged, misfit.hidden] = [true, true];
    update();
    address.save();
  }

  // Each product is its origin, then its values.
  function written() {
    const products = cards().map((own) => ["p", [origins.get(own), ...valuesOf(own)].join()]);
    return isChanged ? [["market", study.key], ["none", Number(mayDecline.checked)], ...products] : [];
  }

  function fits([origin, ...values]) {
    const isValue = ({ levels, optional }, value) =>
      value === null ? optional || !levels.length : levels.length ? Number.isInteger(value) && value in levels : Number.isFinite(value);
    const isOrigin = Number.isSafeInteger(origin) && (origin < 0 || Boolean(study.market[origin]?.[0]));
    return isOrigin && values.length === study.attributes.length && study.attributes.every((own, at) => isValue(own, values[at]));
  }

  function open(state) {
    const asked = state.getAll("p").map((text) => text.split(",").map((value) => (value === "" ? null : Number(value))));
    isChanged = state.get("market") === study.key && asked.length > 0 && asked.length <= study.most && asked.every(fits);
    misfit.hidden = isChanged || !state.has("market");
    const original = study.market.flatMap(([product], at) => (product ? [[at, ...product]] : []));
    list.replaceChildren(declining);
    for (const [origin, ...values] of isChanged ? asked : original) addProduct(values, origin);
    mayDecline.checked = isChanged ? study.hasNone && state.get("none") === "1" : origins.get(declining) >= 0;
    update();
  }

  origins.set(declining, study.market.findIndex(([product]) => !product));
  mayDecline.parentElement.hidden = !study.hasNone;
  add.addEventListener("click", () => {
    addProduct(valuesOf(cards().at(-1)), Math.min(0, ...cards().map((own) => origins.get(own))) - 1);
    change();
  });
  restart.addEventListener("click", () => {
    open(new URLSearchParams());
    address.save();
  });
  section.addEventListener("input", change);
  controls.hidden = false;
  address.keep(section, written, open);
}
