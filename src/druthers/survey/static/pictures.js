// Pictures that appear together, with equal areas, and on a ground that shows them.
import { element } from "./common.js";

export class PictureError extends Error {}

const LONGEST = 2.5; // the root of the most extreme shape for which the others shrink
const SAMPLE = 24; // pixels a side

function loaded(address) {
  const image = Object.assign(new Image(), { src: address, alt: "" });
  return new Promise((resolve, reject) => {
    // Decoding ahead only saves a flicker, and browsers refuse it for some large pictures.
    image.onload = () => image.decode().then(() => resolve(image), () => resolve(image));
    image.onerror = () => reject(new PictureError(address));
  });
}

// Whether it has a clear background and nothing dark, as a white logo does.
function isPale(image) {
  const canvas = Object.assign(element("canvas"), { width: SAMPLE, height: SAMPLE });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  let [ink, light] = [0, 0];
  try {
    context.drawImage(image, 0, 0, SAMPLE, SAMPLE);
    const { data } = context.getImageData(0, 0, SAMPLE, SAMPLE);
    for (let at = 0; at < data.length; at += 4) {
      const alpha = data[at + 3] / 255;
      ink += alpha;
      light += (alpha * Math.min(data[at], data[at + 1], data[at + 2])) / 255;
    }
  } catch {
    // Some browsers keep a drawing's pixels from scripts.
  }
  return ink < 0.98 * SAMPLE ** 2 && light > 0.85 * ink;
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
    const shape = { stretch: stretch(image), widest, narrowest };
    for (const [name, value] of Object.entries(shape)) image.style.setProperty(`--${name}`, value);
    image.classList.toggle("pale", isPale(image));
    return image;
  });
}
