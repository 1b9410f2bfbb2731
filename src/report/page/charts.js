// Charts of bytes over steps, drawn on canvases so that tens of thousands of values stay quick.
"use strict";

function size(bytes) {
  if (bytes === null || bytes === undefined) return "?";
  const unit = Math.min(Math.max(Math.floor(Math.log2(bytes) / 10), 0), 4);
  return unit === 0 ? `${Math.round(bytes)} B` : `${(bytes / 1024 ** unit).toFixed(1)} ${" KMGT"[unit]}iB`;
}

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function showTip(event, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  tip.textContent = text || "";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

// `draw(pen, x, y)` paints with the two scales; `describe(step, bytes)` gives the text under the pointer.
// Dragging zooms to a range of steps, and a double click shows all again.
function chart({ height, steps, top, label, draw, describe }) {
  const canvas = document.createElement("canvas");
  canvas.style.height = `${height}px`;
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", label);
  const [left, above, below] = [78, 8, 20];
  let [from, to, dragStart] = [0, steps, null];
  const width = () => canvas.clientWidth - left;
  const x = (step) => left + ((step - from) / (to - from)) * width();
  const y = (bytes) => above + (1 - bytes / top) * (height - above - below);
  const stepAt = (event) => from + (Math.max(event.offsetX - left, 0) / width()) * (to - from);

  function paint() {
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";
    for (let quarter = 0; quarter <= 4; quarter++) {
      const [bytes, step] = [(top * quarter) / 4, from + ((to - from) * quarter) / 4];
      pen.fillStyle = colour("line");
      pen.fillRect(left, y(bytes), width(), 1);
      [pen.fillStyle, pen.textAlign] = [colour("soft"), "right"];
      pen.fillText(size(bytes), left - 8, y(bytes) + 4);
      pen.textAlign = quarter === 4 ? "right" : "left";
      pen.fillText(quarter ? Math.round(step) : `step ${from}`, x(step), height - 4);
    }
    pen.rect(left, 0, width(), height);
    pen.clip();
    draw(pen, x, y);
  }

  function zoom(start, end) {
    [from, to] = [start, end];
    paint();
  }

  canvas.onpointerdown = (event) => (dragStart = { step: stepAt(event), pixel: event.offsetX });
  canvas.onpointerup = (event) => {
    if (dragStart && Math.abs(event.offsetX - dragStart.pixel) > 6) {
      const [start, end] = [dragStart.step, stepAt(event)].sort((a, b) => a - b);
      zoom(Math.floor(start), Math.floor(end) + 1);
    }
    dragStart = null;
  };
  canvas.ondblclick = () => zoom(0, steps);
  canvas.onpointerleave = (event) => showTip(event, "");
  canvas.onpointermove = (event) => {
    const bytes = (1 - (event.offsetY - above) / (height - above - below)) * top;
    showTip(event, event.offsetX < left ? "" : describe(stepAt(event), bytes));
  };
  new ResizeObserver(paint).observe(canvas);
  return canvas;
}

// The curve before is stretched over the steps after, since a rewrite changes their number.
function curveChart({ before, after }, labels) {
  const highest = (curve) => (curve || []).reduce((a, b) => Math.max(a, b), 1);
  const steps = Math.max(after.length, 1);
  function area(pen, x, y, curve, name) {
    const stretch = steps / curve.length;
    pen.beginPath();
    pen.moveTo(x(0), y(0));
    curve.forEach((bytes, step) => {
      pen.lineTo(x(step * stretch), y(bytes));
      pen.lineTo(x((step + 1) * stretch), y(bytes));
    });
    pen.lineTo(x(steps), y(0));
    [pen.fillStyle, pen.globalAlpha] = [colour(name), name === "after" ? 0.8 : 0.5];
    pen.fill();
  }
  return chart({
    height: 190,
    steps,
    top: Math.max(highest(before), highest(after)),
    label: "Live bytes at each step",
    draw(pen, x, y) {
      if (before) area(pen, x, y, before, "before");
      area(pen, x, y, after, "after");
    },
    describe(at) {
      const step = Math.floor(at);
      const was = before ? `\nbefore, about here: ${size(before[Math.floor((at / steps) * before.length)])}` : "";
      return step < after.length && `step ${step}: ${labels[step]}\n${size(after[step])} live${was}`;
    },
  });
}

// Each value is a rectangle: its lifetime by its bytes. Values that share an allocation share a colour.
function arenaChart(arena, steps, peakStep) {
  return chart({
    height: 280,
    steps: Math.max(steps, 1),
    top: Math.max(arena.bytes, 1),
    label: `The arena of device ${arena.device}`,
    draw(pen, x, y) {
      for (const [, , first, last, offset, bytes, allocation] of arena.values) {
        const [wide, tall] = [x(last + 1) - x(first), y(offset) - y(offset + bytes)];
        const gap = (extent) => (extent > 4 ? extent - 1 : Math.max(extent, 0.6));
        pen.fillStyle = `hsl(${(allocation * 137.5) % 360} 52% 60%)`;
        pen.fillRect(x(first), y(offset + bytes), gap(wide), gap(tall));
      }
      pen.fillStyle = colour("mark");
      if (peakStep !== null) pen.fillRect(x(peakStep + 0.5) - 1, 0, 2, y(0));
    },
    describe(at, height) {
      const step = Math.floor(at);
      const covers = ([, , first, last, offset, bytes]) =>
        first <= step && step <= last && offset <= height && height < offset + bytes;
      const line = ([name, type, first, last, offset, bytes]) =>
        `${name}\n${type}, ${size(bytes)} at offset ${offset}, steps ${first} to ${last}`;
      return arena.values.filter(covers).slice(-3).map(line).join("\n");
    },
  });
}
