// Shares of choice, as core/coding.py, ep/choosing.py and analysis/insight/{likeness,crowd}.py compute them.
function sharesOf({ attributes, pairs, none, table, easing, size, nodes, ...packed }) {
  const width = table.length;

  function unpack({ unit, base64 }) {
    const bytes = new DataView(Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0)).buffer);
    return Float64Array.from({ length: bytes.byteLength / 2 }, (_, at) => unit * bytes.getInt16(2 * at, true));
  }

  // The normal density and its integral, on a grid that is fine enough to interpolate.
  const [LOWEST, STEPS, POINTS] = [-8, 256, 16 * 256];
  const normal = (x) => Math.exp(-0.5 * x * x) / Math.sqrt(2 * Math.PI);
  const density = Float64Array.from({ length: POINTS + 1 }, (_, at) => normal(LOWEST + at / STEPS));
  const below = new Float64Array(POINTS + 1);
  for (let at = 1; at <= POINTS; at++) below[at] = below[at - 1] + normal(LOWEST + (at - 0.5) / STEPS) / STEPS;

  // A line of worths for each line of coefficients.
  function worthsOf(coefficients) {
    const count = coefficients.length / size;
    const worths = new Float32Array(count * width);
    for (let draw = 0; draw < count; draw++) {
      const own = worths.subarray(draw * width, (draw + 1) * width);
      for (let at = 0; at < width; at++) {
        own[at] = easing[at];
        for (const term of table[at]) own[at] += term[1] * coefficients[draw * size + term[0]];
      }
      attributes.forEach(({ knots, start, direction, trend, least, cut, rest }, at) => {
        if (!trend || knots.length < 2) return;
        const levels = own.subarray(start, start + knots.length);
        if (direction) {
          const against = (k) => (lines) => Math.max(...lines.map((line) => direction * (own[line[k - 1]] - own[line[k]])));
          const floors = knots.map((_, k) => (k ? rest.map(against(k)).reduce((sum, step) => sum + step, 0) : 0));
          const lines = (cut ?? [null]).map((cells) => {
            const free = levels.map((level, k) => level + (cells ? own[cells[k]] : 0));
            let height = 0;
            const line = free.map((level, k) => (height += k ? direction * Math.max(direction * (level - free[k - 1]), floors[k]) : 0));
            const mean = line.reduce((sum, level) => sum + level) / line.length;
            return line.map((level) => level - mean);
          });
          knots.forEach((_, k) => (levels[k] = lines.reduce((sum, line) => sum + line[k], 0) / lines.length));
          cut?.forEach((cells, j) => cells.forEach((place, k) => (own[place] = lines[j][k] - levels[k])));
        }
        const slope = (levels.at(-1) - levels[0]) / (knots.at(-1) - knots[0]);
        own[none + 1 + at] = trend * Math.max(trend * slope, trend * least);
      });
    }
    return worths;
  }

  // A product's utility, as [place in a line of worths, weight]. "None" is null.
  function termsOf(product) {
    if (!product) return [[none, 1]];
    const each = attributes.map(({ knots, start }, at) => {
      if (product[at] === null) return [];
      const inside = Math.min(Math.max(product[at], knots[0]), knots.at(-1));
      const k = knots.findLastIndex((knot) => knot <= inside);
      const part = inside > knots[k] ? (inside - knots[k]) / (knots[k + 1] - knots[k]) : 0;
      const terms = [[start + k, 1 - part], [start + k + 1, part], [none + 1 + at, product[at] - inside]];
      return terms.filter(([, weight]) => weight);
    });
    const inside = (at) => each[at].filter(([place]) => place < none).map(([place, weight]) => [place - attributes[at].start, weight]);
    const crossed = pairs.flatMap(([a, b, cells]) => inside(a).flatMap(([i, u]) => inside(b).map(([j, v]) => [cells[i][j], u * v])));
    return each.flat().concat(crossed);
  }

  function utilityOf(terms, worths, draw) {
    let sum = 0;
    for (const term of terms) sum += term[1] * worths[draw * width + term[0]];
    return sum;
  }

  // For each draw, the part of an offer that this product is.
  function partOf(product, products, worths, weight) {
    const draws = worths.length / width;
    let near = products.filter((other) => !other === !product).map((other) => [other, new Float64Array(draws).fill(1)]);
    const textFirst = [...attributes.keys()].sort((a, b) => !attributes[a].levels.length - !attributes[b].levels.length);
    for (const at of product ? textFirst : []) {
      if (near.every(([other]) => other[at] === product[at])) continue;
      const isText = attributes[at].levels.length;
      const values = new Set([...attributes[at].knots, ...products.filter(Boolean).map((own) => own[at])]);
      const rungs = [...values].sort((a, b) => (a ?? Infinity) - (b ?? Infinity));
      const ladder = rungs.map((rung) => termsOf(product.with(at, rung)));
      const [own, places] = [rungs.indexOf(product[at]), near.map(([other]) => rungs.indexOf(other[at]))];
      const way = new Float64Array(rungs.length);
      let [matters, total] = [0, 0];
      for (let draw = 0; draw < draws; draw++) {
        let [low, high, last] = [Infinity, -Infinity, 0];
        for (let rung = 0; rung < rungs.length; rung++) {
          const utility = utilityOf(ladder[rung], worths, draw);
          if (rung) way[rung] = way[rung - 1] + Math.abs(utility - last) / packed.reaches.number;
          low = Math.min(low, utility);
          high = Math.max(high, utility);
          last = utility;
        }
        matters += (weight ? weight[draw] : 1) * (high - low);
        total += weight ? weight[draw] : 1;
        if (!isText) for (let k = 0; k < near.length; k++) near[k][1][draw] -= Math.abs(way[places[k]] - way[own]);
      }
      const gap = isText ? (matters / total / packed.reaches.text) ** 2 : 0;
      near = near.map(([other, likeness], k) => [other, places[k] === own ? likeness : likeness.map((left) => left - gap)]);
      near = near.filter(([, likeness]) => likeness.some((left) => left > 0));
    }
    if (near.length < 2) return new Float64Array(draws).fill(1);
    const sorted = new Float64Array(near.length);
    return new Float64Array(draws).map((_, draw) => {
      near.forEach(([, likeness], k) => (sorted[k] = -Math.max(likeness[draw], 0)));
      return Math.exp(sorted.sort().reduce((sum, own, k) => (k ? sum + own * Math.log1p(1 / k) : 0), 0));
    });
  }

  function average(products, lifts, worths, weight) {
    const [count, offers] = [products.length, products.map((product) => termsOf(product))];
    const parts = products.map((product) => partOf(product, products, worths, weight));
    const [shares, utility, ratio, mass] = Array.from({ length: 4 }, () => new Float64Array(count));
    for (let draw = 0; draw < worths.length / width; draw++) {
      let top = -Infinity;
      for (let k = 0; k < count; k++) {
        mass[k] = 0;
        utility[k] = utilityOf(offers[k], worths, draw) + lifts[k];
        top = Math.max(top, utility[k]);
      }
      let total = 0;
      for (const node of nodes) {
        let all = 1;
        for (let k = 0; k < count; k++) {
          const place = Math.min((node + Math.SQRT2 * (top - utility[k]) - LOWEST) * STEPS, POINTS - 1);
          const at = Math.floor(place);
          const under = below[at] + (place - at) * (below[at + 1] - below[at]);
          const part = parts[k][draw];
          ratio[k] = (part * (density[at] + (place - at) * (density[at + 1] - density[at]))) / under;
          all *= part < 1 ? under ** part : under;
        }
        for (let k = 0; k < count; k++) {
          mass[k] += ratio[k] * all;
          total += ratio[k] * all;
        }
      }
      for (let k = 0; k < count; k++) shares[k] += ((weight ? weight[draw] : 1) * mass[k]) / total;
    }
    const sum = shares.reduce((all, share) => all + share);
    return shares.map((share) => share / sum);
  }

  // The worths of a sample of people, in each other population that fits the answers.
  function otherPopulations() {
    const [sample, means, stretches] = ["sample", "means", "stretches"].map((name) => unpack(packed.others[name]));
    return Array.from({ length: means.length / size }, (_, other) => {
      const moved = sample.map((_, at) => {
        const row = other * size + (at % size);
        const first = at - (at % size);
        let sum = means[row];
        for (let k = 0; k < size; k++) sum += stretches[row * size + k] * sample[first + k];
        return sum;
      });
      return worthsOf(moved);
    });
  }

  const [worths, weight] = [worthsOf(unpack(packed.draws)), unpack(packed.weight)];
  const logit = (share) => -Math.log(1 / Math.min(Math.max(share, 1e-12), 1 - 1e-12) - 1);
  let others;

  // For each product [share], or [share, low, high].
  return (products, lifts, withIntervals) => {
    const shares = [...average(products, lifts, worths, weight)];
    if (!withIntervals || !packed.others) return shares.map((share) => [share]);
    others ??= otherPopulations();
    const odds = others.map((own) => average(products, lifts, own).map(logit));
    return shares.map((share, k) => {
      const mean = odds.reduce((sum, own) => sum + own[k], 0) / odds.length;
      const deviation = Math.sqrt(odds.reduce((sum, own) => sum + (own[k] - mean) ** 2, 0) / odds.length);
      return [0, -1, 1].map((side) => 1 / (1 + Math.exp(-logit(share) - side * packed.others.reach * deviation)));
    });
  };
}
