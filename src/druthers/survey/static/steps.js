// The controls of each kind of step. Each is given the step and `send(path, body, complain)`.
import { byId, element, holding } from "./common.js";
import { pictures } from "./pictures.js";
import { label, say, written } from "./text.js";

const group = (className, children, role = "group", title = "prompt") =>
  holding("div", className, children, { role, "aria-labelledby": title });

const button = (children, className, onclick, attributes = {}) =>
  Object.assign(holding("button", className, children, { type: "button", ...attributes }), {
    onclick,
  });

const input = (name, value, attributes = {}) =>
  holding("input", "", [], { type: "radio", name, value, ...attributes });

const option = (name, value, children, attributes) =>
  holding("label", "option", [input(name, value, attributes), ...children]);

const complain = (text) => byId("unanswered").replaceChildren(element("span", text));

// `read` gives the answer; or while that is not whole, nothing, or the name of a complaint.
function form(children, read, send) {
  const alert = holding("p", "", [], { id: "unanswered", role: "alert" });
  const next = holding("div", "actions", [element("button", say("next"), "main")]);
  const made = holding("form", "", [...children, alert, next]);
  made.oninput = () => alert.replaceChildren();
  made.onsubmit = (event) => {
    event.preventDefault();
    const answer = read(Object.fromEntries(new FormData(made))) || "unanswered";
    typeof answer === "string" ? complain(say(answer)) : send(answer);
  };
  return [made];
}

// With a picture, a hidden label is for screen readers alone.
export function face(text, picture, hideLabel) {
  if (picture === null) return [label(text)];
  const name = Object.assign(label(text), { className: hideLabel ? "unseen" : "" });
  return [holding("span", "frame", [picture]), name];
}

async function faces({ items, pictures: addresses, hide_labels }) {
  const images = await pictures(addresses);
  return items.map((text, at) => face(text, images[at], hide_labels));
}

const answering = (step, send) => (answer) => send("answers", { question: step.id, ...answer });

// The form of a set, with the anchoring question below it if the study has one.
function setForm(step, send, controls, read) {
  if (!step.anchor) return form([controls], read, answering(step, send));
  const title = holding("h2", "", [label(say("anchor_dual"))], { id: "anchor" });
  const verdicts = ["all", "some", "none"].map((each) =>
    option("anchor", each, [label(say(`${each}_important`))]),
  );
  const readBoth = (fields) => {
    const answer = read(fields);
    return typeof answer === "object" ? fields.anchor && { ...answer, anchor: fields.anchor } : answer;
  };
  const asked = [controls, title, group("list", verdicts, "radiogroup", "anchor")];
  return form(asked, readBoth, answering(step, send));
}

// Sends the places of those ticked, of which there must be one. The one at `alone` goes with no other.
function ticking(shown, alone, send) {
  const options = shown.map((own, at) => option("ticked", at, own, { type: "checkbox" }));
  const boxes = options.map((each) => each.firstChild);
  boxes.forEach((box, at) => {
    const rivals = boxes.filter((_, other) => (other === alone) !== (at === alone));
    box.onchange = () => rivals.forEach((rival) => (rival.checked = false));
  });
  const ticked = () => [...boxes.keys()].filter((at) => boxes[at].checked);
  const hint = element("p", say("how_to_tick"), "quiet");
  return form([hint, group("list", options)], () => ticked().length && ticked(), send);
}

async function anchor(step, send) {
  const none = step.items.length;
  return ticking([...(await faces(step)), [label(say("none"))]], none, (ticked) =>
    send("anchor", { important: ticked.filter((at) => at !== none) }),
  );
}

function introduction(step, send) {
  const reply = (agree) => () => send("begin", { agree });
  const buttons = step.consent
    ? [button([say("agree")], "main", reply(true)), button([say("decline")], "", reply(false))]
    : [button([say("begin")], "main", reply(true))];
  return [
    step.introduction && element("p", step.introduction, "prose"),
    step.consent && element("p", step.consent, "prose consent"),
    holding("div", "actions", buttons),
  ].filter(Boolean);
}

// The server reads it. A field of the type "number" would take "1,5" for 15 in some languages.
function number(step, send) {
  const { name, min, decimals } = step;
  const hint = (asked) =>
    say(asked.decimals ? "decimal_number" : "whole_number", {
      ...asked,
      example: [1, 1.5, 1.25][asked.decimals],
    });
  const field = input("typed", "", {
    type: "text",
    inputmode: min < 0 ? "text" : decimals ? "decimal" : "numeric", // whose keys have no minus
    dir: "ltr",
    maxlength: 20,
    autocomplete: "off",
    "aria-labelledby": "prompt",
    "aria-describedby": "hint",
  });
  return form(
    [holding("p", "quiet", [hint(step)], { id: "hint" }), field],
    ({ typed }) => typed && { name, number: typed },
    (answer) => send("background", answer, (latest) => complain(hint({ ...step, ...latest }))),
  );
}

function background(step, send) {
  if (step.kind === "number") return number(step, send);
  const { name, options } = step;
  const shown = options.map((text) => [label(text)]);
  if (step.kind === "several") {
    return ticking(shown, options.indexOf(step.none), (ticked) =>
      send("background", { name, options: ticked.map((at) => options[at]) }),
    );
  }
  return form(
    [group("list", shown.map((own, at) => option("chosen", at, own)), "radiogroup")],
    ({ chosen }) => chosen && { name, option: options[chosen] },
    (answer) => send("background", answer),
  );
}

async function pairs(step, send) {
  const both = { items: [step.a, step.b], pictures: [step.a_picture, step.b_picture] };
  const [a, b] = await faces({ ...step, ...both });
  const arrows = ["ArrowLeft", "ArrowRight"];
  if (document.dir === "rtl") arrows.reverse(); // the first item is then on the right
  const choice = (id, children, className, keys) => {
    const pick = () => {
      if (!answering(step, send)({ outcome: id })) return;
      for (const each of ["a", "b", "tie"]) byId(each).classList.toggle("chosen", each === id);
    };
    return button(children, className, pick, { id, "aria-keyshortcuts": keys });
  };
  return [
    group("pair", [
      choice("a", a, "choice", `${arrows[0]} 1`),
      choice("b", b, "choice", `${arrows[1]} 2`),
    ]),
    holding("div", "actions", [choice("tie", [say("tie")], "", "ArrowDown 0")]),
    element("p", say("keys"), "quiet keys"),
  ];
}

async function bestWorst(step, send) {
  const rows = (await faces(step)).map((shown, at) => {
    const cell = (name) => {
      const mark = input(name, at, { "aria-label": `${say(name)}: ${step.items[at]}` });
      return holding("td", "", [holding("label", "", [mark])]);
    };
    const item = holding("th", "", [holding("div", "face", shown)], { scope: "row" });
    return holding("tr", "", [cell("best"), item, cell("worst")]);
  });
  const [best, worst] = ["best", "worst"].map((name) =>
    holding("th", name, [holding("div", "", [label(say(name))])], { scope: "col" }),
  );
  const head = holding("thead", "", [holding("tr", "", [best, element("td"), worst])]);
  const table = holding("table", "best-worst", [head, holding("tbody", "", rows)], {
    "aria-labelledby": "prompt",
  });
  // One item may hold both marks for a moment, since arrow keys pass over it on their way.
  const read = ({ best, worst }) =>
    best && worst && best !== worst ? { best: +best, worst: +worst } : "two_marks";
  return setForm(step, send, table, read);
}

function profile(attributes, levels, at) {
  const rows = attributes.map((name, row) =>
    holding("tr", "", [
      holding("th", "", [label(name)], { scope: "row" }),
      holding("td", "", [label(levels[row])]),
    ]),
  );
  const title = say("option", { number: at + 1 });
  const spoken = attributes.map((name, row) => `${name}: ${levels[row]}`).join("; ");
  const mark = input("chosen", at, { "aria-label": `${title}. ${spoken}` });
  return holding("div", "profile", [
    holding("label", "", [mark, label(title)]),
    holding("table", "", [holding("tbody", "", rows)], { "aria-label": title }),
  ]);
}

async function choice(step, send) {
  const offers = step.profiles
    ? step.profiles.map((levels, at) => profile(step.attributes, levels, at))
    : (await faces(step)).map((shown, at) => option("chosen", at, shown));
  const none = step.none ? [option("chosen", "none", [label(say("none"))])] : [];
  const offered = group(step.profiles ? "profiles" : "list", [...offers, ...none], "radiogroup");
  const across = (most) => Math.ceil(offers.length / Math.ceil(offers.length / most));
  offered.style.setProperty("--across", across(5));
  offered.style.setProperty("--across-phone", across(4));
  offered.style.setProperty("--across-small", across(3));
  offered.style.setProperty("--rows", (step.attributes?.length ?? 0) + 1);
  const read = ({ chosen }) => chosen && { chosen: chosen === "none" ? chosen : +chosen };
  return setForm(step, send, offered, read);
}

async function ranking(step, send) {
  let order = [];
  const name = (at) =>
    order.includes(at)
      ? say("placed", { item: step.items[at], number: order.indexOf(at) + 1 })
      : step.items[at];
  const mark = (each, at) => {
    each.firstChild.textContent = order.includes(at) ? written(order.indexOf(at) + 1) : "";
    each.setAttribute("aria-pressed", order.includes(at));
    each.setAttribute("aria-label", name(at));
  };
  const buttons = (await faces(step)).map((shown, at) =>
    button([element("span", "", "place"), ...shown], "rank", () => {
      order = order.includes(at) ? order.filter((other) => other !== at) : [...order, at];
      buttons.forEach(mark);
      byId("spoken").textContent = name(at);
      buttons[at].dispatchEvent(new Event("input", { bubbles: true })); // as a field would
    }),
  );
  buttons.forEach(mark);
  return form(
    [element("p", say("how_to_rank"), "quiet"), group("list", buttons)],
    () => order.length === buttons.length && { order },
    answering(step, send),
  );
}

export const STEPS = { introduction, background, pairs, "best-worst": bestWorst, choice, ranking, anchor };
