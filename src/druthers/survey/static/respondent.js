import { byId, element, pause, remembered } from "./common.js";
import { PictureError, pictures } from "./pictures.js";
import { STEPS, face } from "./steps.js";
import { label, learnHyphens, say, settings } from "./text.js";

// Milliseconds without input after an answer, and again once the next step has appeared. The two
// outlast a double tap, and each is less than anyone needs to look and decide.
const DEAF = 300;
const SLOW = 600; // milliseconds, after which a wait for pictures is shown

const id = idInLink();
const place = `${location.pathname}${id ? ` ${id}` : ""}`;
const saved = remembered("localStorage", `druthers token ${place}`);
const savedAnswer = remembered("localStorage", `druthers answer ${place}`);
let token = settings.id_parameters.length && !id ? null : saved.get();
let lastAnswer = JSON.parse(savedAnswer.get()); // as the route `undo` names it
let refusal = null; // the name of the words that say why their last act failed
let acts = 0;
let deafness;

// URLSearchParams would turn the + of an ID such as "q+Zx==" into a space.
function idInLink() {
  const link = [...new URLSearchParams(location.search.replaceAll("+", "%2B"))];
  const named = (wanted) => link.filter(([name]) => name.toLowerCase() === wanted.toLowerCase());
  return settings.id_parameters.flatMap(named)[0]?.[1];
}

// Never settles if the respondent acts meanwhile, which ends the work on their earlier act.
async function unlessOvertaken(promise) {
  const before = acts;
  await Promise.allSettled([promise]);
  return acts === before ? promise : new Promise(() => {});
}

// Tries until the server gives a verdict. Every request may safely be sent twice.
async function request(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const attempt = async () => {
    const signal = AbortSignal.timeout?.(20000);
    const reply = await fetch(`api/respondents${path}`, { ...post, signal });
    const isVerdict = reply.status !== 429 && reply.status < 500;
    return isVerdict && { ...(await reply.json()), ok: reply.ok, code: reply.status };
  };
  for (let wait = 500; ; wait = Math.min(2 * wait, 5000)) {
    const verdict = await unlessOvertaken(attempt().catch(() => null));
    byId("problem").textContent = verdict ? "" : say("offline");
    if (verdict) return verdict;
    await unlessOvertaken(pause(wait));
  }
}

function ignoreInput() {
  clearTimeout(deafness);
  document.body.classList.add("deaf");
  deafness = setTimeout(() => document.body.classList.remove("deaf"), DEAF);
}

// Says whether it was taken. The next step follows, unless `work` gives false.
function act(work) {
  if (document.body.classList.contains("deaf")) return false;
  acts += 1;
  refusal = null;
  ignoreInput();
  unlessOvertaken(Promise.all([work(), pause(DEAF)])).then(([done]) => done === false || next());
  return true;
}

function remember(answer) {
  savedAnswer.set(JSON.stringify((lastAnswer = answer)));
}

// Until the next step appears, a later answer takes the place of this one.
function send(path, body, complain) {
  const named = { question: body.question, name: body.name };
  const which = { begin: null, answers: named, background: named, anchor: { anchor: true } }[path];
  return act(async () => {
    const before = lastAnswer;
    remember(which);
    let reply = await request(`/${token}/${path}`, body);
    // Another is stored: from a second tab, or because the server stopped before it could say so.
    if (reply.code === 409 && which && (await request(`/${token}/undo`, which)).ok) {
      reply = await request(`/${token}/${path}`, body);
    }
    if (reply.code === 422 && complain) {
      remember(before);
      complain(await request(`/${token}/question`)); // whose limits may have changed
      return false;
    }
    if (!reply.ok) {
      refusal = "too_late";
      remember(null);
    }
  });
}

async function undo() {
  if (!(await request(`/${token}/undo`, lastAnswer)).ok) refusal = "too_late_to_undo";
  remember(null);
}

async function next() {
  let step = token && (await request(`/${token}/question`));
  if (step?.status === "deleted") return finish(step); // only they may start again
  if (!step?.ok) {
    const joined = await request("", { id });
    if (!joined.ok) return finish({ status: "bad_link", ...joined });
    saved.set((token = joined.token));
    remember(null);
    step = await request(`/${token}/question`);
  }
  return step.done ? finish(step) : show(step);
}

function turnTo(section, mayUndo = true) {
  for (const name of ["asking", "waiting", "finished"]) byId(name).hidden = name !== section;
  byId("undo").hidden = !(mayUndo && lastAnswer);
  byId("refused").textContent = refusal ? say(refusal) : "";
  if (acts && section !== "waiting") ignoreInput();
}

// Nothing can be answered until all of its pictures are there.
async function show(step) {
  learnHyphens(step);
  const making = Promise.resolve(STEPS[step.step](step, send));
  const isSlow = Promise.race([making.then(() => false), pause(SLOW).then(() => true)]);
  let controls;
  try {
    if (await unlessOvertaken(isSlow)) turnTo("waiting");
    controls = await unlessOvertaken(making);
  } catch (error) {
    if (!(error instanceof PictureError)) throw error;
    turnTo("waiting");
    return unlessOvertaken(pause(1500)).then(next); // the owner may have changed the items
  }
  const count = step.id ? say("progress", { number: step.answered + 1, total: step.total }) : "";
  const focused = byId("controls").contains(document.activeElement) && document.activeElement.id;
  byId("prompt").replaceChildren(label(step.prompt ?? say("title")));
  byId("count").textContent = count;
  byId("counting").hidden = !count;
  Object.assign(byId("progress"), { max: step.total, value: step.answered });
  byId("controls").replaceChildren(...controls);
  turnTo("asking");
  // Among pairs the focus stays put, and the next two are read out. Other steps start at the top.
  const isPair = step.step === "pairs";
  byId("spoken").textContent = isPair ? `${count}: ${say("either", step)}` : count;
  ((isPair && focused && byId(focused)) || byId("prompt")).focus({ preventScroll: true });
  scrollTo(0, 0);
}

// The ranking does not wait for its pictures.
function ranked({ item, picture, seen }, hideLabels) {
  const [line, shown] = [element("li"), element("div", "", "face")];
  shown.append(...face(item, picture && "", hideLabels)); // with an empty frame
  if (!seen) shown.append(element("span", ` ${say("not_shown")}`, "quiet"));
  const fill = () =>
    pictures([picture]).then(
      (found) => shown.firstChild.append(...found),
      () => pause(5000).then(() => line.isConnected && fill()),
    );
  if (picture) fill();
  line.append(shown);
  return line;
}

async function finish({ status = "complete", redirect }) {
  const own = status === "complete" && settings.own_ranking && (await request(`/${token}/ranking`));
  if (own.code === 409) return unlessOvertaken(pause(500)).then(next); // there are more questions now
  const isShutOut = status === "bad_link" || status === "closed";
  byId("thanks").textContent = say(isShutOut || status === "deleted" ? "title" : "thanks");
  byId("ending").textContent = say(status === "declined" ? "screened_out" : status);
  byId("own").hidden = !own.ok;
  if (own.ok) {
    learnHyphens(own);
    byId("ranking").replaceChildren(...own.ranking.map((row) => ranked(row, own.hide_labels)));
  }
  byId("again").textContent = say(status === "deleted" ? "restart" : "again");
  byId("again").hidden = status !== "deleted" && (isShutOut || !settings.shared_device);
  Object.assign(byId("leave"), { hidden: !redirect, href: redirect ?? "" });
  byId("spoken").textContent = "";
  byId("controls").replaceChildren();
  // The other endings say themselves why an answer was not taken.
  if (!["complete", "screened_out", "declined"].includes(status)) refusal = null;
  turnTo("finished", status === "complete" && !redirect);
  byId("thanks").focus();
  scrollTo(0, 0);
  if (redirect && !own.ok && !refusal) location.replace(redirect); // or they read, then follow it
}

// An answer that waits for the server is not sent once they begin to correct it.
byId("controls").oninput = () => {
  if (!byId("problem").textContent) return;
  acts += 1;
  byId("problem").textContent = "";
};
byId("undo").onclick = () => act(undo);
byId("again").onclick = () =>
  act(() => {
    byId("finished").hidden = byId("undo").hidden = true;
    token = null;
  });
addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const keyed = [...document.querySelectorAll("#asking:not([hidden]) [aria-keyshortcuts]")].find(
    (each) => each.getAttribute("aria-keyshortcuts").split(" ").includes(event.key),
  );
  if (keyed || (event.repeat && event.key === "Enter")) event.preventDefault();
  if (!event.repeat) keyed?.click(); // one press, one answer
});
next();
