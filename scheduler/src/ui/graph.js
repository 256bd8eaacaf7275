// Draws a crawl's words on a canvas, and lets them be panned, zoomed and picked.

import { Layout } from "./layout.js";

/** `links` are earlier words, the one that it was found from first. @typedef {{ word: string, definition: string, depth: number, links: number[] }} Word */

/** Past this, only the links by which words were found are drawn, and those of the chosen word. */
const MOST_SIDE_LINKS = 600;
const LABEL = { height: 18, cell: 12, font: "13px system-ui, sans-serif" };
const PICK_RADIUS = 14;
const MARGIN = 60;
const KEY_STEP = 60;

export class Graph {
  /** @type {Word[]} */
  words = [];
  #layout = new Layout();
  #view = { x: 0, y: 0, scale: 1 };
  #followsGrowth = true;
  #chosen = -1;
  #sideLinks = 0;
  #frame = 0;
  /** Where each visible label is on the screen. @type {{ index: number, x: number, y: number, width: number }[]} */
  #labels = [];
  /** @type {number[]} */
  #widths = [];

  /** @param {HTMLCanvasElement} canvas @param {AbortSignal} signal @param {(word: Word | undefined) => void} onChoose */
  constructor(canvas, signal, onChoose) {
    this.canvas = canvas;
    this.signal = signal;
    this.onChoose = onChoose;
    let dragged = 0;
    canvas.onpointerdown = (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      dragged += Math.hypot(event.movementX, event.movementY);
      if (dragged > 3) this.#pan(event.movementX, event.movementY);
    };
    canvas.onclick = (event) => dragged > 3 || this.#choose(this.#wordAt(event.offsetX, event.offsetY));
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(
        Math.exp(-event.deltaY / 400),
        event.offsetX - canvas.clientWidth / 2,
        event.offsetY - canvas.clientHeight / 2,
      );
    };
    canvas.onkeydown = (event) => this.#press(event);
    addEventListener("resize", () => this.#redraw(), { signal });
  }

  /** @param {Word} word */
  add(word) {
    this.words.push(word);
    this.#sideLinks += Math.max(0, word.links.length - 1);
    this.#redraw();
  }

  /** Around a point, measured from the middle. @param {number} factor */
  zoom(factor, x = 0, y = 0) {
    const view = this.#view;
    const change = Math.min(Math.max(view.scale * factor, 0.02), 5) / view.scale;
    view.scale *= change;
    this.#pan((view.x - x) * (change - 1), (view.y - y) * (change - 1));
  }

  fit() {
    this.#followsGrowth = true;
    this.#redraw();
  }

  /** @param {number} x @param {number} y */
  #pan(x, y) {
    this.#view.x += x;
    this.#view.y += y;
    this.#followsGrowth = false;
    this.#redraw();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const visit = (/** @type {number} */ index) => {
      const point = this.#layout.points[index];
      if (!point) return;
      this.#choose(index);
      this.#pan(-point.x * this.#view.scale - this.#view.x, -point.y * this.#view.scale - this.#view.y);
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.#pan(KEY_STEP, 0),
      ArrowRight: () => this.#pan(-KEY_STEP, 0),
      ArrowUp: () => this.#pan(0, KEY_STEP),
      ArrowDown: () => this.#pan(0, -KEY_STEP),
      "+": () => this.zoom(1.4),
      "=": () => this.zoom(1.4),
      "-": () => this.zoom(1 / 1.4),
      0: () => this.fit(),
      n: () => visit(this.#chosen + 1),
      p: () => visit(this.#chosen - 1),
      Escape: () => this.#choose(-1),
    };
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {number} index */
  #choose(index) {
    this.#chosen = index;
    this.onChoose(this.words[index]);
    this.#redraw();
  }

  /** @param {number} x @param {number} y */
  #wordAt(x, y) {
    const label = this.#labels.find(
      (one) => Math.abs(x - one.x) <= one.width / 2 && Math.abs(y - one.y) <= LABEL.height / 2,
    );
    const distances = this.#places().map((place) => Math.hypot(place.x - x, place.y - y));
    const nearest = Math.min(...distances);
    return label?.index ?? (nearest <= PICK_RADIUS ? distances.indexOf(nearest) : -1);
  }

  #places() {
    const { scale } = this.#view;
    const left = this.canvas.clientWidth / 2 + this.#view.x;
    const top = this.canvas.clientHeight / 2 + this.#view.y;
    return this.#layout.points.map(({ x, y }) => ({ x: left + x * scale, y: top + y * scale }));
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      if (this.signal.aborted) return;
      this.#advance();
      this.#draw();
      if (this.#layout.isMoving) this.#redraw();
    });
  }

  /** Words join a few at a time, so that the layout keeps up with them. */
  #advance() {
    const layout = this.#layout;
    const shown = layout.points.length;
    for (const word of this.words.slice(shown, shown + 1 + shown / 25)) layout.add(word.links[0]);
    if (layout.isMoving) layout.step();
    if (!this.#followsGrowth) return;
    const { left, right, top, bottom } = layout.bounds();
    const scale = Math.min(
      1.6,
      (this.canvas.clientWidth - 2 * MARGIN) / (right - left),
      (this.canvas.clientHeight - MARGIN) / (bottom - top),
    );
    this.#view = { x: (-(left + right) / 2) * scale, y: (-(top + bottom) / 2) * scale, scale };
  }

  #draw() {
    const { canvas } = this;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const width = Math.round(canvas.clientWidth * devicePixelRatio);
    const height = Math.round(canvas.clientHeight * devicePixelRatio);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const style = getComputedStyle(canvas);
    const colour = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    const places = this.#places();
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    const near = this.#drawLinks(pen, places, colour);
    pen.fillStyle = colour("accent");
    for (const { x, y } of places) pen.fillRect(x - 1.5, y - 1.5, 3, 3);
    this.#drawLabels(pen, places, colour, near);
  }

  /**
   * Gives the chosen word and its neighbours.
   * @param {CanvasRenderingContext2D} pen @param {{ x: number, y: number }[]} places @param {(name: string) => string} colour
   */
  #drawLinks(pen, places, colour) {
    const near = new Set(this.#chosen < 0 ? [] : [this.#chosen]);
    const side = colour("line");
    const found = `${colour("faint")}66`;
    const chosen = colour("accent");
    places.forEach((place, index) => {
      this.words[index].links.forEach((other, rank) => {
        const isChosen = index === this.#chosen || other === this.#chosen;
        if (isChosen) near.add(index).add(other);
        else if (rank > 0 && this.#sideLinks > MOST_SIDE_LINKS) return;
        // Many short strokes are much quicker than one long path.
        pen.strokeStyle = isChosen ? chosen : rank > 0 ? side : found;
        pen.beginPath();
        pen.moveTo(place.x, place.y);
        pen.lineTo(places[other].x, places[other].y);
        pen.stroke();
      });
    });
    return near;
  }

  /**
   * Only those that fit, and the earlier words first.
   * @param {CanvasRenderingContext2D} pen @param {{ x: number, y: number }[]} places
   * @param {(name: string) => string} colour @param {Set<number>} near
   */
  #drawLabels(pen, places, colour, near) {
    const [accent, card, text, onAccent] = ["accent", "card", "text", "on-accent"].map(colour);
    const { clientWidth, clientHeight } = this.canvas;
    const taken = new Set();
    Object.assign(pen, { font: LABEL.font, textAlign: "center", textBaseline: "middle" });
    this.#labels = [];
    for (const index of new Set([...near, ...places.keys()])) {
      const { x, y } = places[index];
      const { word } = this.words[index];
      if (x < 0 || y < 0 || x > clientWidth || y > clientHeight) continue;
      this.#widths[index] ??= pen.measureText(word).width + 8;
      const width = this.#widths[index];
      const cells = cellsUnder(x, y, width);
      if (cells.some((cell) => taken.has(cell))) continue;
      for (const cell of cells) taken.add(cell);
      this.#labels.push({ index, x, y, width });
      const standsOut = index === Math.max(this.#chosen, 0);
      pen.fillStyle = standsOut ? accent : card;
      pen.fillRect(x - width / 2, y - LABEL.height / 2, width, LABEL.height);
      pen.fillStyle = standsOut ? onAccent : near.has(index) ? accent : text;
      pen.fillText(word, x, y);
    }
  }
}

/** @param {number} x @param {number} y @param {number} width */
function cellsUnder(x, y, width) {
  const cells = [];
  const cell = (/** @type {number} */ at) => Math.floor(at / LABEL.cell);
  for (let column = cell(x - width / 2); column <= cell(x + width / 2); column++) {
    for (let row = cell(y - LABEL.height / 3); row <= cell(y + LABEL.height / 3); row++)
      cells.push(row * 4096 + column);
  }
  return cells;
}
