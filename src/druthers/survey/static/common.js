export const byId = (id) => document.getElementById(id);

// Users' text enters a page only as textContent, so it is never read as markup.
export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

const LETTER = /\p{L}/u;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{1e800}-\u{1efff}]/u;

// A browser would go by the first letter, which in "iPhone 15 Pro" is a brand's. Here one word is
// enough on a page that reads from the right, and on any other the majority decides.
export function isolated(text) {
  const words = text.split(/\s+/).filter((word) => LETTER.test(word));
  const fromRight = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  const dir = fromRight > (document.dir === "rtl" ? 0 : words.length / 2) ? "rtl" : "ltr";
  return Object.assign(element("bdi", text), { dir });
}

export function holding(tag, className, children, attributes = {}) {
  const made = element(tag, "", className);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export const counted = (number, one, many = `${one}s`) =>
  `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

export const pause = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

// A value that outlives a reload, where the browser allows that.
export function remembered(storage, key) {
  const attempt = (action) => {
    try {
      return action(window[storage]);
    } catch {
      return null;
    }
  };
  return {
    get: () => attempt((kept) => kept.getItem(key)),
    set: (value) => attempt((kept) => kept.setItem(key, value)),
  };
}
