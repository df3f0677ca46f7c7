import { byId, counted, element, holding, isolated, pause, remembered } from "./common.js";

const STATUSES = {
  complete: "Complete",
  under_way: "Under way",
  dropped_out: "Dropped out",
  screened_out: "Screened out",
  quota_full: "Quota full",
  declined: "No consent",
};
const saved = remembered("sessionStorage", "druthers secret");
const page = new URL("./", location).href;
const drawn = {};
let secret = saved.get();
let isClosed = false;

const request = (path, body) =>
  fetch(`api/owner/${path}`, {
    headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
    signal: AbortSignal.timeout?.(path.includes(".csv") ? 180000 : 15000),
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });

// Only what has changed is drawn again, so that a selection or a screen reader keeps its place.
function draw(id, rows, make) {
  if (drawn[id] !== JSON.stringify(rows)) byId(id).replaceChildren(...rows.map(make));
  drawn[id] = JSON.stringify(rows);
}

function write(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

const heading = (text) => holding("th", "", [isolated(text)], { scope: "row" });
const row = (...cells) => holding("tr", "", cells);
const number = (text, more = "") => element("td", text, `number ${more}`);

// Its ends and its mark are in percent of the track.
function bar(text, low, at, high) {
  const [track, range, mark] = ["track", "range", "mark"].map((kind) => element("div", "", kind));
  Object.assign(range.style, { left: `${low}%`, width: `${high - low}%` });
  mark.style.left = `${at}%`;
  track.append(range, mark);
  return holding("td", "", [element("span", text, "quiet"), track]);
}

function itemRow({ rank, item, score, score_low: low, score_high: high, important, answers }) {
  const interval = bar(`${low.toFixed(0)} to ${high.toFixed(0)}`, low, score, high);
  const cells = [number(rank), heading(item), number(score.toFixed(0)), interval];
  if (important !== undefined) cells.push(number(`${important.toFixed(0)}%`));
  return row(...cells, number(answers, "wide"));
}

function levelRow({ attribute, level, part_worth, part_worth_low, part_worth_high }, _, all) {
  const widest = Math.max(...all.flatMap((own) => [-own.part_worth_low, own.part_worth_high]));
  const places = [part_worth_low, part_worth, part_worth_high].map((x) => 50 + (50 * x) / widest);
  const interval = bar(`${part_worth_low.toFixed(2)} to ${part_worth_high.toFixed(2)}`, ...places);
  const name = attribute === level ? level : `${attribute}: ${level}`;
  return row(heading(name), number(part_worth.toFixed(2)), interval);
}

function quotaRow({ name, limit, complete }) {
  const isFull = complete >= limit;
  const share = isFull ? 100 : (100 * complete) / limit;
  const text = `${complete} of ${limit}${isFull ? ": full" : ""}`;
  return row(heading(name), bar(text, 0, share, share));
}

function fieldwork(summary) {
  const { median_seconds, speeders, dropped_after, turned_away, invitations, chosen, hurried } = summary;
  const left = dropped_after.map(([answers, people]) => `${people} after ${counted(answers, "answer")}`);
  const [minutes, seconds] = [Math.floor(median_seconds / 60), Math.floor(median_seconds % 60)];
  return [
    median_seconds !== null && `A complete interview takes ${minutes} min ${seconds} s (median).`,
    speeders && `Among the complete: ${counted(speeders, "speeder")}.`,
    left.length && `Dropped out, being idle for 30 minutes: ${left.join(", ")}.`,
    turned_away && `Turned away while it was closed, and free to return: ${counted(turned_away, "visit")}.`,
    invitations && `${counted(invitations, "invitation")} in all.`,
    hurried && `In a rush, ${hurried} of ${chosen} questions since the start were not adaptive.`,
  ];
}

function state(summary) {
  const { adaptive, usable_answers, fitted_answers, earlier_answers, ranking, items } = summary;
  const earlier = earlier_answers ? `, and on ${earlier_answers} from the starting model` : "";
  const hasFit = ranking.length || summary.part_worths.length;
  return [
    !adaptive && "The engine is starting. Until then, questions are random; every answer counts.",
    !hasFit && (usable_answers ? "Working out the results…" : "Results appear with answers."),
    hasFit && `The fit rests on ${counted(fitted_answers, "answer")}${earlier}.`,
    summary.complete_only && "Only complete interviews count.",
    hasFit && (usable_answers !== fitted_answers ? "Updating…" : "It updates by itself."),
    ranking.length && ranking.length < items && `These are the top ${ranking.length} items.`,
  ];
}

function show(summary) {
  const { people, answers, ranking, part_worths, quotas, problem, id_parameter } = summary;
  const isTold = byId("deleted").textContent.includes("starting model"); // by the last deletion
  isClosed = summary.closed;
  write("prompt", summary.prompt);
  write("link", id_parameter ? `${page}?${id_parameter}=ID` : page);
  write("open", isClosed ? "The survey is closed." : "The survey is open.");
  write("close", isClosed ? "Open the survey again" : "Close the survey");
  write("totals", `${counted(answers, "answer")} from ${counted(people, "person", "people")}.`);
  write("fieldwork", fieldwork(summary).filter(Boolean).join(" "));
  write("state", state(summary).filter(Boolean).join(" "));
  write("starting-model", isTold ? "" : summary.starting_model);
  write("problem", problem ? `${problem} Every answer is still being saved.` : "");
  write("broken", summary.broken_pictures.map((each) => `${each} Respondents are waiting for it.`).join(" "));
  byId("important").hidden = ranking[0]?.important === undefined;
  byId("invitations").hidden = !summary.invitations;
  byId("quotas").hidden = !quotas.length;
  byId("table").hidden = !ranking.length;
  byId("part-worths").hidden = !part_worths.length;
  const counts = Object.entries(STATUSES).map(([status, name]) => [name, summary.interviews[status]]);
  draw("counts", counts, ([name, count]) => holding("div", "", [element("dt", name), element("dd", count)]));
  draw("quota-rows", quotas, quotaRow);
  draw("ranking", ranking, itemRow);
  draw("levels", part_worths, levelRow);
}

async function refresh() {
  try {
    const reply = secret ? await request("summary") : null;
    if (reply?.ok) {
      show(await reply.json());
    } else if (reply?.status === 401) {
      byId("problem").textContent = "That is not the secret. Each start of the survey prints one.";
      saved.set((secret = ""));
    } else if (reply) {
      throw new Error(reply.statusText);
    }
    byId("unlock").hidden = Boolean(secret);
    byId("results").hidden = !secret;
  } catch {
    byId("problem").textContent = "The survey is not answering. Trying again…";
  }
}

// It may come with the link that it ends, or with the whole line that was printed.
function use(text) {
  const last = text.trim().split(/[#\s]/).at(-1);
  saved.set((secret = last.replace(/[^!-~]/g, "?") || "?")); // a header holds only ASCII
  refresh();
}

// A fragment is never sent to a server. It is cleared, as this page may be on a projector.
function readFragment() {
  if (!location.hash) return;
  use(location.hash.slice(1));
  history.replaceState(null, "", location.pathname);
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  use(byId("secret").value);
  event.target.reset();
};
// Says so if `work` fails, where the next refresh will not wipe it out.
async function attempt(failure, path, body, work) {
  write("failed", "");
  try {
    const reply = await request(path, body);
    if (reply.ok) await work?.(reply);
    else write("failed", `${failure} ${(await reply.json()).detail}`);
  } catch {
    write("failed", `${failure} The survey is not answering. Try again.`);
  }
  refresh();
}

for (const button of document.querySelectorAll("[data-file]")) {
  const download = button.dataset.file;
  const path = `${download}?${new URLSearchParams({ page })}`;
  button.onclick = () =>
    attempt("Nothing was downloaded.", path, null, async (reply) => {
      const href = URL.createObjectURL(await reply.blob());
      Object.assign(element("a"), { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    });
}
byId("close").onclick = () => {
  if (!isClosed && !confirm("Close the survey? Interviews that are under way stop too, and for good if they are sent back to a panel.")) return;
  attempt(`The survey was not ${isClosed ? "opened" : "closed"}.`, "closed", { closed: !isClosed });
};
byId("delete").onsubmit = async (event) => {
  event.preventDefault();
  const id = byId("person").value;
  if (!confirm(`Delete all data of ${id}? This cannot be undone.`)) return;
  try {
    const reply = await request("delete", { id });
    byId("deleted").textContent = (await reply.json()).detail;
    if (reply.ok) event.target.reset();
  } catch {
    byId("deleted").textContent = "The survey is not answering. Try again.";
  }
  refresh();
};
addEventListener("hashchange", readFragment);
readFragment();
for (;;) {
  await refresh();
  await pause(2000);
}
