import { byId, element, pause, remembered } from "./common.js";
import { STEPS, say, settings } from "./steps.js";

const id = idInLink();
const saved = remembered("localStorage", `druthers token ${location.pathname}${id ? ` ${id}` : ""}`);
let token = settings.id_parameters.length && !id ? null : saved.get();
let isOpen = false; // whether the step on show can be answered

// URLSearchParams would turn the + of an ID such as "q+Zx==" into a space.
function idInLink() {
  const link = [...new URLSearchParams(location.search.replaceAll("+", "%2B"))];
  const named = (wanted) => link.filter(([name]) => name.toLowerCase() === wanted.toLowerCase());
  return settings.id_parameters.flatMap(named)[0]?.[1];
}

// Tries until the server gives a verdict. An answer may safely be sent twice.
async function request(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  for (let wait = 500; ; wait = Math.min(2 * wait, 5000)) {
    try {
      const signal = AbortSignal.timeout?.(20000);
      const reply = await fetch(`api/respondents${path}`, { ...post, signal });
      if (reply.status !== 429 && reply.status < 500) {
        const result = { ...(await reply.json()), ok: reply.ok };
        byId("problem").textContent = "";
        return result;
      }
    } catch {
      // The network or the server is down.
    }
    byId("problem").textContent = say("offline");
    await pause(wait);
  }
}

async function next() {
  let step = token && (await request(`/${token}/question`));
  if (step?.status === "deleted") return finish(step); // only they may start again
  if (!step?.ok) {
    const joined = await request("", { id });
    if (!joined.ok) return finish({ status: "bad_link", ...joined });
    saved.set((token = joined.token));
    step = await request(`/${token}/question`);
  }
  return step.done ? finish(step) : show(step);
}

async function show(step) {
  const controls = await STEPS[step.step](step, send);
  const count = step.id ? say("progress", { number: step.answered + 1, total: step.total }) : "";
  const focused = byId("controls").contains(document.activeElement) && document.activeElement.id;
  byId("prompt").textContent = step.prompt ?? say("title");
  byId("count").textContent = count;
  byId("counting").hidden = !count;
  Object.assign(byId("progress"), { max: step.total, value: step.answered });
  byId("controls").replaceChildren(...controls);
  byId("finished").hidden = true;
  byId("asking").hidden = false;
  // Among pairs the focus stays put, and the next two are read out. Other steps start at the top.
  const isPair = step.step === "pairs";
  byId("spoken").textContent = isPair ? `${count}: ${say("either", step)}` : count;
  ((isPair && focused && byId(focused)) || byId("prompt")).focus({ preventScroll: true });
  scrollTo(0, 0);
  isOpen = true;
}

// Says whether it was taken. The pause keeps a double tap from answering the next step unseen.
function send(path, body) {
  if (!isOpen) return false;
  isOpen = false;
  Promise.all([request(`/${token}/${path}`, body), pause(250)]).then(next);
  return true;
}

function ranked(row, hideLabels) {
  const line = element("li");
  if (row.picture) {
    const alt = hideLabels ? row.item : "";
    line.append(Object.assign(new Image(), { src: row.picture, alt }));
  }
  if (!row.picture || !hideLabels) line.append(element("bdi", row.item));
  if (!row.seen) line.append(element("span", ` ${say("not_shown")}`, "quiet"));
  return line;
}

async function finish({ status = "complete", redirect }) {
  const own = status === "complete" && settings.own_ranking && (await request(`/${token}/ranking`));
  if (own && !own.ok) return pause(500).then(next); // the owner has just added questions
  const wasRefused = status === "bad_link" || status === "closed";
  byId("thanks").textContent = say(wasRefused || status === "deleted" ? "title" : "thanks");
  byId("ending").textContent = say(status === "declined" ? "screened_out" : status);
  byId("own").hidden = !own;
  if (own) byId("ranking").replaceChildren(...own.ranking.map((row) => ranked(row, own.hide_labels)));
  byId("again").textContent = say(status === "deleted" ? "restart" : "again");
  byId("again").hidden = status !== "deleted" && (wasRefused || !settings.shared_device);
  Object.assign(byId("leave"), { hidden: !redirect, href: redirect ?? "" });
  byId("spoken").textContent = "";
  byId("controls").replaceChildren();
  byId("asking").hidden = true;
  byId("finished").hidden = false;
  byId("thanks").focus();
  if (redirect && !own) location.replace(redirect); // with a ranking to read, they follow the link
}

byId("again").onclick = () => {
  byId("finished").hidden = true;
  token = null;
  next();
};
addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const keyed = [...document.querySelectorAll("[aria-keyshortcuts]")].find((each) =>
    each.getAttribute("aria-keyshortcuts").split(" ").includes(event.key),
  );
  if (keyed || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (!event.repeat) keyed?.click(); // one press, one answer
});
next();
