// The chart of live ranges, and the graph of control flow.

const LANE = 14;
const STEP = 14;
const AXIS = 60;

/** A lane for each register and spill slot, of which only the part in sight is drawn. */
class RangeChart {
  /**
   * @param {FunctionView} view
   * @param {(focus: Focus, origin: object) => void} choose
   */
  constructor(view, choose) {
    this.view = view;
    this.choose = choose;
    this.focus = NO_FOCUS;
    this.height = (view.chart.places.length + 1) * LANE;
    this.sheet = html("div", "sheet");
    this.sheet.style.width = `${AXIS + view.allocated.length * STEP}px`;
    this.pane = byId("ranges");
    this.pane.replaceChildren(this.sheet);
    this.pane.scrollTo(0, 0);
    this.pane.onscroll = () => this.draw();
  }

  /**
   * @param {Focus} focus
   * @param {boolean} scrolls
   */
  show(focus, scrolls) {
    this.focus = focus;
    const row = this.view.allocated.findIndex(focus.covers);
    if (scrolls && row >= 0) {
      this.pane.scrollLeft = row * STEP - this.pane.clientWidth / 4;
      const values = valuesOf(this.view.allocated[row]);
      const own = this.view.chart.ranges.find(
        (range) => range.start <= row && row <= range.end && values.includes(range.value),
      );
      this.pane.scrollTop = (own?.place ?? 0) * LANE - this.pane.clientHeight / 2;
    }
    this.draw();
  }

  /** The middle of a row of the allocated code. @param {number} row */
  x(row) {
    return AXIS + (row + 0.5) * STEP - this.pane.scrollLeft;
  }

  /** The middle of a lane. @param {number} place */
  y(place) {
    return (place + 1.5) * LANE;
  }

  draw() {
    const { chart, allocated } = this.view;
    const [width, height] = [this.pane.clientWidth, this.height];
    const first = Math.floor(this.pane.scrollLeft / STEP);
    const last = Math.min(first + Math.ceil(width / STEP), allocated.length - 1);
    const picture = svg("svg", { width, height });
    for (let row = first; row <= last; row++) {
      picture.append(...this.drawRow(row));
    }
    for (const range of chart.ranges) {
      if (range.end >= first && range.start <= last) {
        picture.append(...this.drawRange(range));
      }
    }
    for (const { row, from, to } of chart.transfers) {
      if (row >= first && row <= last) {
        const [x, y1, y2] = [this.x(row), this.y(from), this.y(to)];
        const line = svg("line", { x1: x, x2: x, y1, y2 });
        const head = svg("circle", { cx: x, cy: y2, r: 2 });
        picture.append(svg("g", { class: `transfer ${allocated[row].kind}` }, line, head));
      }
    }
    picture.append(svg("rect", { class: "axis", width: AXIS, height }));
    chart.places.forEach((name, place) => {
      picture.append(svg("text", { x: 4, y: this.y(place) }, name));
    });
    this.sheet.replaceChildren(picture);
  }

  /** @param {number} index */
  drawRow(index) {
    const [row, x, height] = [this.view.allocated[index], this.x(index), this.height];
    const shapes = [];
    if (this.focus.covers(row)) {
      shapes.push(svg("rect", { class: "band", x: x - STEP / 2, y: LANE, width: STEP, height }));
    }
    if (row.kind === "label") {
      shapes.push(svg("line", { class: "boundary", x1: x, x2: x, y2: height }));
      shapes.push(svg("text", { x: x + 2, y: LANE / 2 }, `b${row.block}`));
    }
    return shapes;
  }

  /** @param {Chart["ranges"][number]} range */
  drawRange({ value, place, start, end }) {
    const x = Math.max(this.x(start), AXIS) + 1;
    const width = Math.max(this.x(end) - x - 1, 0);
    const y = this.y(place);
    const bar = svg(
      "rect",
      { class: "range", x, y: y - LANE / 2 + 1, width, height: LANE - 2, rx: 2 },
      svg("title", {}, `${value} in ${this.view.chart.places[place]}`),
    );
    bar.style.setProperty("--hue", String((Number(value.slice(1)) * 137) % 360));
    bar.classList.toggle("lit", this.focus.values.has(value));
    bar.onclick = () => this.choose(focusOnValue(this.view, value), this);
    const hasRoom = width > value.length * 6 + 2;
    return hasRoom ? [bar, svg("text", { x: x + 3, y }, value)] : [bar];
  }
}

const BLOCK = { left: 70, width: 150, height: 18, pitch: 32 };

/** The blocks in their order, with forward edges on the right and back edges on the left. */
class FlowGraph {
  /**
   * @param {FunctionView} view
   * @param {(focus: Focus, origin: object) => void} choose
   */
  constructor(view, choose) {
    const arrow = svg(
      "marker",
      {
        id: "arrow",
        markerWidth: 6,
        markerHeight: 6,
        refX: 6,
        refY: 3,
        orient: "auto",
        markerUnits: "userSpaceOnUse",
      },
      svg("path", { d: "M0 0L6 3L0 6z" }),
    );
    const height = blockTop(view.blocks.length);
    const picture = svg("svg", { width: BLOCK.width + 2 * BLOCK.left, height }, arrow);
    for (const { first, last, depth } of view.loops) {
      const inset = Math.min(depth * 8, BLOCK.left - 16) + 4;
      picture.append(
        svg("rect", {
          class: "loop",
          x: inset,
          y: blockTop(first) - 6,
          width: BLOCK.width + 2 * (BLOCK.left - inset),
          height: (last - first) * BLOCK.pitch + BLOCK.height + 12,
          rx: 6,
        }),
      );
    }
    /** The box and the edges of each block. @type {SVGElement[][]} */
    this.shapes = view.blocks.map(() => []);
    view.blocks.forEach((block, index) => {
      for (const to of new Set(block.successors)) {
        const edge = picture.appendChild(drawEdge(index, to));
        this.shapes[index].push(edge);
        this.shapes[to].push(edge);
      }
      const [{ left: x, width, height }, y] = [BLOCK, blockTop(index)];
      const often = Number(block.frequency.toPrecision(2));
      const box = svg(
        "rect",
        { class: block.cold ? "block cold" : "block", x, y, width, height, rx: 3 },
        svg("title", {}, `${block.size} instructions; runs an estimated ${often} times per call`),
      );
      box.onclick = () => choose(focusOnBlock(view, index), this);
      const name = `b${index} ${block.source}`;
      picture.append(box, svg("text", { x: x + 6, y: y + height / 2 }, name));
      this.shapes[index].push(box);
    });
    /** @type {SVGElement[]} */
    this.lit = [];
    this.pane = byId("flow");
    this.pane.replaceChildren(picture);
    this.pane.scrollTo(0, 0);
  }

  /**
   * @param {Focus} focus
   * @param {boolean} scrolls
   */
  show(focus, scrolls) {
    this.lit.forEach((shape) => shape.classList.remove("lit"));
    this.lit = focus.block === undefined ? [] : this.shapes[focus.block];
    this.lit.forEach((shape) => shape.classList.add("lit"));
    if (scrolls && focus.block !== undefined) {
      this.pane.scrollTop = blockTop(focus.block) - this.pane.clientHeight / 2;
    }
  }
}

/** @param {number} index */
function blockTop(index) {
  return index * BLOCK.pitch + 10;
}

/**
 * @param {number} from
 * @param {number} to
 */
function drawEdge(from, to) {
  const [start, end] = [blockTop(from) + BLOCK.height, blockTop(to)];
  if (to === from + 1) {
    return svg("path", { class: "edge", d: `M${BLOCK.left + BLOCK.width / 2} ${start}V${end}` });
  }
  const isBack = to <= from;
  const x = isBack ? BLOCK.left : BLOCK.left + BLOCK.width;
  const reach = Math.min(14 + 8 * Math.log2(Math.abs(to - from) + 1), BLOCK.left - 4);
  const far = isBack ? x - reach : x + reach;
  const [y1, y2] = [start - 5, end + 5];
  const bend = Math.min(12, Math.abs(y2 - y1) / 2) * Math.sign(y2 - y1);
  return svg("path", {
    class: isBack ? "edge back" : "edge",
    d: `M${x} ${y1}Q${far} ${y1} ${far} ${y1 + bend}V${y2 - bend}Q${far} ${y2} ${x} ${y2}`,
  });
}
