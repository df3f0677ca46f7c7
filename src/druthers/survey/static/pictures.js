// Pictures that appear together, with equal areas, and on a ground that shows them.
import { element } from "./common.js";

export class PictureError extends Error {}

const LONGEST = 2.5; // the root of the most extreme shape for which the others shrink
const SAMPLE = 64; // pixels a side

// Milliseconds before a request counts as stalled. It doubles, so a slow one gets through in the end.
let patience = 20000;

function loaded(address) {
  const [image, wait] = [Object.assign(new Image(), { src: address, alt: "" }), patience];
  return new Promise((resolve, reject) => {
    const fail = () => reject(new PictureError(address));
    // Decoding ahead only saves a flicker, and browsers refuse it for some large pictures.
    image.onload = () => image.decode().then(() => resolve(image), () => resolve(image));
    image.onerror = fail;
    setTimeout(() => {
      if (image.complete) return;
      patience = 2 * wait;
      image.removeAttribute("src"); // which ends the request
      fail();
    }, wait);
  });
}

// White, unless that would swallow the outline of a picture with a clear background.
function ground(image) {
  const canvas = Object.assign(element("canvas"), { width: SAMPLE, height: SAMPLE });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  let [outline, white, black] = [0, 0, 0];
  try {
    context.imageSmoothingQuality = "high"; // so that the outline's pixels are the half clear ones
    context.drawImage(image, 0, 0, SAMPLE, SAMPLE);
    const { data } = context.getImageData(0, 0, SAMPLE, SAMPLE);
    for (let at = 0; at < data.length; at += 4) {
      const [red, green, blue, alpha] = data.subarray(at, at + 4);
      if (alpha < 32 || alpha > 240) continue;
      outline += 1;
      white += Math.min(red, green, blue) > 225;
      black += Math.max(red, green, blue) < 80;
    }
  } catch {
    // Some browsers keep a drawing's pixels from scripts.
  }
  return white <= outline / 4 ? "#fff" : black <= outline / 10 ? "#333" : "#888";
}

// One for each address, or null for null. Throws a PictureError if any does not load.
export async function pictures(addresses) {
  const images = await Promise.all(addresses.map((address) => address && loaded(address)));
  // A picture of area s² is s × stretch wide. The style sheet takes the largest s that fits all.
  const stretch = (image) => Math.sqrt(image.naturalWidth / image.naturalHeight) || 1;
  const stretches = images.filter(Boolean).map(stretch);
  const widest = Math.min(Math.max(...stretches), LONGEST);
  const narrowest = Math.max(Math.min(...stretches), 1 / LONGEST);
  return images.map((image) => {
    if (!image) return null;
    const look = { stretch: stretch(image), widest, narrowest, ground: ground(image) };
    for (const [name, value] of Object.entries(look)) image.style.setProperty(`--${name}`, value);
    return image;
  });
}
