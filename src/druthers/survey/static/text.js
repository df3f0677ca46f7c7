// The study's words, and its labels as they are laid out.
import { byId, element, isolated } from "./common.js";

export const settings = JSON.parse(byId("settings").textContent);

export const say = (name, values = {}) =>
  settings.words[name].replace(/\{(\w+)\}/g, (_, key) => written(values[key]));

export const written = (value) =>
  value.toLocaleString(document.documentElement.lang, { useGrouping: false });

// For each long word, after how many letters it may break.
const breaks = new Map();
export const learnHyphens = ({ hyphens = {} }) =>
  Object.entries(hyphens).forEach((entry) => breaks.set(...entry));
learnHyphens(settings);

// The breaks are empty elements, so the text is unchanged for copying and for screen readers.
function syllables(word) {
  const [letters, places] = [[...word], breaks.get(word) ?? []];
  const parts = [0, ...places].map((start, at) => letters.slice(start, places[at]).join(""));
  return parts.flatMap((part) => [element("span", "", "hyphen"), part]).slice(1);
}

export function label(text) {
  const made = isolated(text);
  if (made.dir === "rtl") return made; // where words in boxes would lose their order
  const words = text.split(/(\s+)/).map((word) => {
    const runs = word.split(/(\p{L}+)/u);
    if (!runs.some((run) => breaks.has(run))) return word;
    const box = element("span", "", "word");
    box.append(...runs.flatMap(syllables));
    return box;
  });
  made.replaceChildren(...words);
  return made;
}
