// Draws the charts that html_chart.go packs, and ties them to the findings.
// Text only ever reaches the page through textContent and fillText.

const margin = { left: 118, right: 12, top: 26, bottom: 24 };
const laneHeight = 18, diskHeight = 220, barsHeight = 110, fewestSlots = 12;

const clamp = (n, least, most) => Math.min(Math.max(n, least), most);
const comma = n => n.toLocaleString("en");
const count = (n, noun, plural = noun + "s") => `${comma(n)} ${n === 1 ? noun : plural}`;

function size(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 5);
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

// below returns how many of a sorted list are less than n.
function below(sorted, n) {
  let low = 0, high = sorted.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < n) low = middle + 1;
    else high = middle;
  }
  return low;
}

// round returns the least of 1, 2, 5, 10, 20 and so on that is n or more.
function round(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 5, 10].find(m => m * power >= n) * power;
}

async function unpack(text) {
  const letters = atob(text.replaceAll("-", "+").replaceAll("_", "/")), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// diskAxis lays stripes of the disk one below the other, and returns where each
// is and a function from a byte to its height.
function diskAxis(spans) {
  const gap = 7, weights = spans.map(([from, to]) => Math.sqrt(to - from)), total = weights.reduce((a, b) => a + b);
  const spare = diskHeight - (spans.length - 1) * gap - spans.length * 14;
  let y = 0;
  const stripes = spans.map(([from, to], i) => {
    const stripe = { from, to, y, height: 14 + Math.floor(spare * weights[i] / total) };
    y += stripe.height + gap;
    return stripe;
  });
  const place = byte => {
    let s = stripes[0];
    for (let i = 1; i < stripes.length && stripes[i].from <= byte; i++) s = stripes[i];
    return Math.round(s.y + clamp((byte - s.from) / (s.to - s.from), 0, 1) * (s.height - 4));
  };
  return { stripes, place };
}

// A Chart shows the slots from `from` up to `to`. However many those are, it
// paints each pixel column a bounded number of times.
class Chart {
  constructor(figure, data, choose) {
    Object.assign(this, { bars: [], lanes: [], marks: [] }, data, { figure, choose });
    [this.plot, this.canvas, this.cursor, this.readout] = [".plot", "canvas", ".cursor", ".readout"].map(s => figure.querySelector(s));
    [this.from, this.to, this.slot] = [this.first, this.last + 1, this.first];
    this.faults = this.lanes.filter(lane => lane.tone === "bad");
    if (this.disk) {
      const { offsets, lengths, stripes } = this.disk;
      this.axis = diskAxis(stripes);
      [this.tops, this.bottoms] = [new Uint8Array(offsets.length), new Uint8Array(offsets.length)];
      for (let i = 0; i < offsets.length; i++) {
        this.tops[i] = this.axis.place(offsets[i]);
        this.bottoms[i] = this.axis.place(offsets[i] + Math.abs(lengths[i]) - 1) + 4;
      }
    }
    this.plot.setAttribute("aria-valuemin", this.first);
    this.plot.setAttribute("aria-valuemax", this.last);
    figure.hidden = false;
    this.listen();
    this.draw();
  }

  listen() {
    for (const button of this.figure.querySelectorAll("[data-key]")) {
      button.onclick = () => this.press(button.dataset.key);
      button.disabled = "np".includes(button.dataset.key) && this.faults.length === 0;
    }
    this.plot.onkeydown = e => {
      if (!e.ctrlKey && !e.metaKey && !e.altKey && this.press(e.key, e.shiftKey ? 10 : 1)) e.preventDefault();
    };
    const x = e => e.clientX - this.plot.getBoundingClientRect().left;
    const slotAt = e => clamp(Math.floor(this.from + (x(e) - margin.left) / this.pitch), this.from, this.to - 1);
    let anchor;
    this.plot.onpointerdown = e => {
      const flag = e.offsetY < margin.top && this.flags.find(flag => Math.abs(flag.x - x(e)) < 11);
      if (flag) return this.choose(flag.index);
      if (e.button === 0) anchor = slotAt(e);
      this.plot.setPointerCapture(e.pointerId);
      this.point(slotAt(e));
    };
    this.plot.onpointermove = e => this.point(slotAt(e), anchor);
    this.plot.onpointerup = e => {
      const slot = slotAt(e);
      if (Math.abs(slot - anchor) * this.pitch > 6) this.view(Math.min(slot, anchor), Math.abs(slot - anchor) + 1);
    };
    this.plot.onlostpointercapture = () => anchor = undefined;
    this.plot.ondblclick = () => this.press("0");
    new ResizeObserver(() => this.plot.clientWidth !== this.width && this.draw()).observe(this.plot);
    for (const query of ["(prefers-color-scheme: dark)", "print"]) matchMedia(query).onchange = () => this.draw();
  }

  // press does what a key stands for, and returns whether it stands for anything.
  press(key, stride = 1) {
    const shown = this.to - this.from;
    const zoom = slots => this.view(this.slot + 0.5 - (this.slot + 0.5 - this.from) / shown * slots, slots);
    const pan = by => { this.slot = clamp(this.slot + by, this.first, this.last); this.view(this.from + by, shown); };
    const faults = (after, skip) => this.faults.map(({ slots }) => slots[below(slots, after) + skip]).filter(slot => slot !== undefined);
    const reach = slot => Number.isFinite(slot) && this.go(slot);
    const action = new Map([
      ["ArrowLeft", () => this.go(this.slot - stride)], ["ArrowRight", () => this.go(this.slot + stride)],
      ["Home", () => this.go(this.first)], ["End", () => this.go(this.last)],
      ["PageUp", () => pan(-Math.ceil(shown / 2))], ["PageDown", () => pan(Math.ceil(shown / 2))],
      ["n", () => reach(Math.min(...faults(this.slot + 1, 0)))], ["p", () => reach(Math.max(...faults(this.slot, -1)))],
      ["+", () => zoom(Math.max(shown / 2, fewestSlots))], ["-", () => zoom(shown * 2)], ["0", () => this.view(this.first, Infinity)],
    ]).get(key === "=" ? "+" : key);
    action?.();
    return action !== undefined;
  }

  view(from, slots) {
    slots = Math.min(Math.max(Math.round(slots), fewestSlots), this.last + 1 - this.first);
    this.from = clamp(Math.round(from), this.first, this.last + 1 - slots);
    this.to = this.from + slots;
    this.slot = clamp(this.slot, this.from, this.to - 1);
    this.draw();
  }

  go(slot) {
    this.slot = clamp(slot, this.first, this.last);
    if (this.slot >= this.from && this.slot < this.to) this.point(this.slot);
    else this.view(this.slot - (this.to - this.from) / 2, this.to - this.from);
  }

  // show marks a finding. With `near`, it comes close enough to tell its writes apart.
  show(index, near) {
    const { slot, dropped = [] } = this.chosen = this.marks[index];
    const reach = slot - clamp(dropped[0]?.write ?? slot, this.first, slot);
    const slots = Math.max(reach * 1.4, 200);
    this.slot = slot;
    if (near) this.view(slot - reach / 2 - slots / 2, slots);
    else this.draw();
  }

  point(slot, anchor = slot) {
    this.slot = slot;
    this.cursor.style.left = `${this.x(Math.min(slot, anchor))}px`;
    this.cursor.style.width = `${(Math.abs(slot - anchor) + 1) * this.pitch}px`;
    this.readout.textContent = this.disk ? this.describe(slot) : this.said[slot];
    this.plot.setAttribute("aria-valuenow", slot);
    this.plot.setAttribute("aria-valuetext", this.readout.textContent);
  }

  describe(slot) {
    const { offsets, lengths, flushes, acks } = this.disk, length = lengths[slot - 1];
    const times = slots => below(slots, slot + 1) - below(slots, slot);
    let text = slot === 0 ? "Before the first write" : `Write ${slot}: ${length < 0 ? "discard of " : ""}${size(Math.abs(length))} at byte ${comma(offsets[slot - 1])}`;
    const then = [[times(flushes), "flush", "flushes"], [times(acks), "acknowledgement"]].filter(([n]) => n > 0).map(words => count(...words));
    if (then.length > 0) text += `, then ${then.join(" and ")}`;
    const states = this.lanes.filter(lane => times(lane.slots) > 0).map(lane => `${comma(lane.counts[below(lane.slots, slot)])} ${lane.name}`);
    text += states.length > 0 ? `. States cut here: ${states.join(", ")}.` : ". No state that is cut here was judged.";
    return this.said[slot] ? `${text} State ${this.said[slot]} has a fault.` : text;
  }

  x(slot) { return margin.left + (slot - this.from) * this.pitch; }

  draw() {
    const plots = this.disk ? diskHeight + 2 * laneHeight + 18 : this.bars.length * (barsHeight + 34);
    const height = margin.top + plots + this.lanes.length * laneHeight + 20 + margin.bottom, scale = devicePixelRatio;
    this.width = this.plot.clientWidth;
    this.span = Math.max(this.width - margin.left - margin.right, 1);
    this.pitch = this.span / (this.to - this.from);
    Object.assign(this.canvas, { width: this.width * scale, height: height * scale });
    this.canvas.style.height = `${height}px`;
    this.style = getComputedStyle(this.plot);
    this.pen = this.canvas.getContext("2d");
    this.pen.scale(scale, scale);
    this.pen.textBaseline = "middle";
    let y = margin.top;
    if (this.disk) y = this.drawDisk(y);
    for (const series of this.bars) y = this.drawBars(series, y);
    this.label(this.disk ? "Verdict of a cut" : "Outcome", 0, y + 8, "left", "ink", 600);
    y += 20;
    for (const lane of this.lanes) y = this.drawLane(lane.name, lane.tone, lane.slots, y);
    this.drawScale(y);
    this.drawMarks();
    this.point(this.slot);
  }

  ink(name) { this.pen.fillStyle = this.pen.strokeStyle = this.style.getPropertyValue(`--${name}`); }

  label(text, x, y, align = "right", ink = "faint", weight = 400) {
    this.ink(ink);
    Object.assign(this.pen, { textAlign: align, font: `${weight} 11.5px ${this.style.fontFamily}` });
    this.pen.fillText(text, x, y, align === "right" ? margin.left - 10 : undefined);
  }

  ground(y, height) {
    this.ink("panel");
    this.pen.fillRect(margin.left, y, this.span, height);
  }

  // columns calls paint with the left edge and width of each slot on show, or where
  // slots are narrower than two pixels of each such column, and with the slots in it.
  columns(paint) {
    const shown = this.to - this.from, n = Math.min(shown, Math.ceil(this.span / 2)), width = this.span / n;
    for (let i = 0; i < n; i++) {
      const left = Math.round(margin.left + i * width), right = Math.round(margin.left + (i + 1) * width);
      paint(left, right - left - (width >= 4 ? 1 : 0), this.from + Math.ceil(i * shown / n), this.from + Math.ceil((i + 1) * shown / n));
    }
  }

  // drawLane draws a block in each of the slots or, for what happens between two
  // writes, a tick after it.
  drawLane(name, ink, slots, y, ticks) {
    this.label(name, margin.left - 8, y + laneHeight / 2 - 1, "right", ticks ? "faint" : ink, ink === "bad" ? 700 : 400);
    this.ground(y, laneHeight - 3);
    this.ink(ink);
    this.columns((x, width, from, to) => {
      if (slots[below(slots, from)] < to) this.pen.fillRect(ticks ? x + width - 1 : x, y, ticks ? 2 : width, laneHeight - 3);
    });
    return y + laneHeight;
  }

  drawDisk(y) {
    const { pen, tops, bottoms, disk: { lengths, flushes, acks } } = this, cut = this.chosen?.slot ?? this.last;
    this.label("Disk position", 0, y - 14, "left", "ink", 600);
    for (const stripe of this.axis.stripes) {
      this.ground(y + stripe.y, stripe.height);
      this.label(size(stripe.from), margin.left - 8, y + stripe.y + 7);
      if (stripe.height > 34 && size(stripe.to) !== size(stripe.from)) this.label(size(stripe.to), margin.left - 8, y + stripe.y + stripe.height - 6);
    }
    const [first, end] = [below(flushes, this.from), below(flushes, this.to)];
    this.ink("rule");
    if ((end - first) * 8 < this.span) for (const slot of flushes.slice(first, end)) pen.fillRect(Math.round(this.x(slot + 1)) - 1, y, 1, diskHeight + 8);
    // Each write opens and closes a run of rows, so a column costs its writes plus its height.
    const edges = new Int32Array(diskHeight + 2);
    const runs = (from, to, sign, paint) => {
      edges.fill(0);
      for (let i = Math.max(from, 1) - 1; i < to - 1; i++) if (lengths[i] * sign > 0) edges[tops[i]]++, edges[bottoms[i]]--;
      for (let row = 0, depth = 0, top; row < edges.length; depth += edges[row++]) {
        if (depth === 0) top = row;
        else if (depth + edges[row] === 0) paint(y + top, row - top);
      }
    };
    this.columns((x, width, from, to) => {
      this.ink(from > cut ? "later" : "write");
      runs(from, to, -1, (top, height) => pen.strokeRect(x + 0.5, top + 0.5, width - 1, height - 1));
      runs(from, to, 1, (top, height) => pen.fillRect(x, top, width, height));
    });
    this.drawDrops(y);
    y = this.drawLane("flush", "ink", flushes, y + diskHeight + 8, true);
    return this.drawLane("acknowledged", "write", acks, y, true) + 10;
  }

  drawDrops(y) {
    const { pen } = this, crosses = new Path2D();
    this.ink("bad");
    for (const { write, offset, length } of this.chosen?.dropped ?? []) {
      if (write < this.from || write >= this.to) continue;
      const top = y + this.axis.place(offset), bottom = y + this.axis.place(offset + length - 1) + 4;
      const x = this.x(write + 0.5), middle = (top + bottom) / 2;
      pen.fillRect(this.x(write), top, Math.max(this.pitch - 1, 2), bottom - top);
      for (const slope of [-5, 5]) crosses.moveTo(x - 5, middle - slope), crosses.lineTo(x + 5, middle + slope);
    }
    for (const [ink, width] of [["paper", 5], ["bad", 2.25]]) {
      this.ink(ink);
      pen.lineWidth = width;
      pen.stroke(crosses);
    }
    pen.lineWidth = 1;
  }

  drawBars({ name, unit, tone, values }, y) {
    const tallest = (from, to) => {
      let most = 0;
      for (let slot = from; slot < to; slot++) most = Math.max(most, values[slot - this.first]);
      return most;
    };
    const top = round(tallest(this.first, this.last + 1) || 1), floor = y + 20 + barsHeight;
    this.label(name, 0, y + 6, "left", "ink", 600);
    this.ground(y + 20, barsHeight);
    for (const share of [0, 0.5, 1]) {
      this.label(`${top >= 1000 ? comma(top * share) : +(top * share).toPrecision(3)} ${unit}`.trim(), margin.left - 8, floor - share * (barsHeight - 4) - 2);
      this.ink("rule");
      this.pen.fillRect(margin.left, Math.round(floor - share * barsHeight), this.span, 1);
    }
    this.ink(tone === "bad" ? tone : "write");
    this.columns((x, width, from, to) => {
      const value = tallest(from, to), height = Math.max(value / top * barsHeight, 2), thin = Math.min(width, 36);
      if (value > 0) this.pen.fillRect(x + (width - thin) / 2, floor - height, thin, height);
    });
    return floor + 14;
  }

  drawScale(y) {
    const step = round(Math.max(90 / this.pitch, 1));
    this.label(this.disk ? "write" : "cycle", margin.left - 24, y + 13);
    for (let slot = Math.ceil(this.from / step) * step; slot < this.to; slot += step) {
      const x = this.x(slot + 0.5);
      if (x + String(slot).length * 4 < this.width) this.label(String(slot), x, y + 13, "center");
      this.pen.fillRect(Math.round(x), y, 1, 4);
    }
  }

  // drawMarks puts each finding's number over its cut, where there is room.
  drawMarks() {
    const { pen } = this, order = [this.marks.indexOf(this.chosen), ...this.marks.keys()];
    this.flags = [];
    for (const index of order) {
      const mark = this.marks[index], chosen = mark === this.chosen;
      if (!mark || mark.slot < this.from || mark.slot >= this.to) continue;
      const x = Math.round(this.x(mark.slot + (this.disk ? 1 : 0.5)));
      if (this.flags.some(flag => Math.abs(flag.x - x) < 21)) continue;
      this.flags.push({ x, index });
      this.ink(chosen ? "ink" : "faint");
      pen.fillRect(x - 1, 20, chosen ? 2 : 1, chosen && this.disk ? diskHeight + 12 : 5);
      pen.beginPath();
      pen.arc(x, 11, 9.5, 0, 2 * Math.PI);
      if (chosen) pen.fill();
      else pen.stroke();
      this.label(String(index + 1), x, 11.5, "center", chosen ? "paper" : "faint", 700);
    }
  }
}

async function enliven(part) {
  const links = [...part.querySelectorAll("nav a")], articles = [...part.querySelectorAll("article")];
  const linked = () => links.findIndex(link => link.hash === location.hash);
  let chart, chosen;
  const choose = (index, near = true) => {
    links[chosen]?.removeAttribute("aria-current");
    articles[chosen]?.classList.remove("chosen");
    chosen = index;
    links[index].setAttribute("aria-current", "true");
    articles[index].classList.add("chosen");
    const { offsetTop, offsetHeight } = links[index], list = part.querySelector("nav ol");
    if (offsetTop < list.scrollTop || offsetTop + offsetHeight > list.scrollTop + list.clientHeight) list.scrollTop = offsetTop - 3 * offsetHeight;
    chart?.show(index, near);
  };
  links.forEach((link, index) => {
    link.onclick = e => {
      e.preventDefault();
      choose(index);
      history.replaceState(null, "", link.hash);
    };
    link.onkeydown = e => {
      const next = links[index + { ArrowUp: -1, ArrowDown: 1 }[e.key]];
      if (next) e.preventDefault(), next.focus(), next.click();
    };
  });
  if (links.length > 0) {
    part.classList.add("choosing");
    choose(Math.max(linked(), 0));
    addEventListener("hashchange", () => linked() >= 0 && choose(linked()));
  }
  const figure = part.querySelector("figure");
  if (figure) {
    chart = new Chart(figure, await unpack(figure.dataset.chart), choose);
    if (links.length > 0) choose(chosen, linked() >= 0);
  }
}

for (const button of document.querySelectorAll(".replay button")) {
  button.hidden = !navigator.clipboard;
  button.onclick = () => navigator.clipboard.writeText(button.previousSibling.textContent).then(() => button.textContent = "Copied");
  button.onblur = () => button.textContent = "Copy";
}
document.querySelectorAll(".part").forEach(enliven);
