// Places a growing tree: each word pulls towards the one that it was found from, and all push each other away.

const LINK_LENGTH = 46;
const REPULSION = 900;
const GRAVITY = 0.012;
const DAMPING = 0.62;
const COOLING = 0.975;
const COLD = 0.015;
const TOP_SPEED = 40;
/** Far words push as one for each cell of a grid with this many a side. */
const CELLS = 16;
const GOLDEN_ANGLE = 2.399963;

/** @typedef {{ x: number, y: number, vx: number, vy: number, parent: Point | undefined, children: number }} Point */
/** @typedef {{ x: number, y: number, column: number, row: number, points: Point[] }} Cell */

export class Layout {
  /** @type {Point[]} */
  points = [];
  heat = 0;

  get isMoving() {
    return this.heat > COLD;
  }

  /** A new word starts beyond its parent, away from the middle. @param {number | undefined} parentIndex */
  add(parentIndex) {
    const parent = this.points[parentIndex ?? -1];
    const turn = parent ? GOLDEN_ANGLE * parent.children++ : 0;
    const angle = parent?.parent ? Math.atan2(parent.y, parent.x) + Math.sin(turn) : turn;
    const reach = parent ? LINK_LENGTH + 6 * Math.sqrt(parent.children) : 0;
    this.points.push({
      x: (parent?.x ?? 0) + reach * Math.cos(angle),
      y: (parent?.y ?? 0) + reach * Math.sin(angle),
      vx: 0,
      vy: 0,
      parent,
      children: 0,
    });
    this.heat = 1;
  }

  bounds() {
    const box = { left: 0, right: 0, top: 0, bottom: 0 };
    for (const { x, y } of this.points) {
      box.left = Math.min(box.left, x);
      box.right = Math.max(box.right, x);
      box.top = Math.min(box.top, y);
      box.bottom = Math.max(box.bottom, y);
    }
    return box;
  }

  step() {
    const cells = this.#cells();
    for (const cell of cells) {
      for (const other of cells) {
        const isNear = Math.abs(cell.column - other.column) <= 1 && Math.abs(cell.row - other.row) <= 1;
        for (const point of cell.points) {
          if (isNear) for (const neighbour of other.points) this.#push(point, neighbour, 1);
          else this.#push(point, other, other.points.length);
        }
      }
    }
    for (const point of this.points) this.#pull(point);
    for (const point of this.points.slice(1)) {
      const brake = DAMPING * Math.min(1, TOP_SPEED / Math.hypot(point.vx, point.vy));
      point.vx *= brake;
      point.vy *= brake;
      point.x += point.vx;
      point.y += point.vy;
    }
    this.heat *= COOLING;
  }

  #cells() {
    const { left, right, top, bottom } = this.bounds();
    const side = Math.max(right - left, bottom - top, 1) / CELLS;
    /** @type {Map<number, Cell>} */
    const cells = new Map();
    for (const point of this.points) {
      const column = Math.floor((point.x - left) / side);
      const row = Math.floor((point.y - top) / side);
      const key = row * (CELLS + 1) + column;
      const cell = cells.get(key) ?? { x: 0, y: 0, column, row, points: [] };
      cells.set(key, cell);
      cell.points.push(point);
      cell.x += (point.x - cell.x) / cell.points.length;
      cell.y += (point.y - cell.y) / cell.points.length;
    }
    return [...cells.values()];
  }

  /** @param {Point} point @param {{ x: number, y: number }} from @param {number} weight */
  #push(point, from, weight) {
    const dx = point.x - from.x;
    const dy = point.y - from.y;
    const force = (this.heat * REPULSION * weight) / (8 * (dx * dx + dy * dy) + 400);
    point.vx += dx * force;
    point.vy += dy * force;
  }

  /** Gravity is weaker sideways, as windows and words are wide. @param {Point} point */
  #pull(point) {
    point.vx -= point.x * GRAVITY * this.heat;
    point.vy -= point.y * GRAVITY * this.heat * 2.5;
    const { parent } = point;
    if (!parent) return;
    const dx = point.x - parent.x;
    const dy = point.y - parent.y;
    const stretch = 0.5 * this.heat * (1 - LINK_LENGTH / (Math.hypot(dx, dy) || 1));
    const share = (1 + point.children) / (2 + point.children + parent.children);
    point.vx -= dx * stretch * (1 - share);
    point.vy -= dy * stretch * (1 - share);
    parent.vx += dx * stretch * share;
    parent.vy += dy * stretch * share;
  }
}
