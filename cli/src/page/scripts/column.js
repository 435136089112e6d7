// A column of rows, of which only those in sight are in the document.

const ROW_HEIGHT = 18;

class Column {
  /**
   * @param {"clif" | "selected" | "allocated" | "assembly"} name
   * @param {FunctionView} view
   * @param {(focus: Focus, origin: object) => void} choose
   */
  constructor(name, view, choose) {
    this.rows = view[name];
    this.view = view;
    this.choose = choose;
    /** A CLIF comment or a register of the machine can look like a value. */
    this.partWithValues = { clif: "text", selected: "text", allocated: "note", assembly: "" }[name];
    this.focus = NO_FOCUS;
    this.sheet = html("div", "sheet");
    this.sheet.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.sheet.style.lineHeight = `${ROW_HEIGHT}px`;
    this.pane = byId(name);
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
    const top = this.rows.findIndex(focus.covers) * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.pane;
    const isInSight = top >= scrollTop && top < scrollTop + clientHeight * 0.8;
    if (scrolls && top >= 0 && !isInSight) {
      this.pane.scrollTop = top - clientHeight / 4;
    }
    this.draw();
  }

  draw() {
    const first = Math.floor(this.pane.scrollTop / ROW_HEIGHT);
    const count = Math.ceil(this.pane.clientHeight / ROW_HEIGHT) + 1;
    const rows = this.rows.slice(first, first + count);
    const margin = Math.max(0, ...rows.map((row) => row.margin?.length ?? 0));
    this.sheet.style.setProperty("--margin", `${margin}ch`);
    this.sheet.style.paddingTop = `${first * ROW_HEIGHT}px`;
    this.sheet.replaceChildren(...rows.map((row) => this.drawRow(row)));
  }

  /** @param {Row} row */
  drawRow(row) {
    const parts = /** @type {const} */ (["margin", "text", "note"]).map((part) => {
      const text = row[part] ?? "";
      const pieces = part === this.partWithValues ? this.linkValues(row, text) : [text];
      return html("span", part, ...pieces);
    });
    const element = html("div", `row ${row.kind}`, ...parts);
    element.classList.toggle("lit", this.focus.covers(row));
    element.title = `${row.text} ${row.note ?? ""}`.trim();
    element.onclick = () => this.choose(focusOnRow(this.view, row), this);
    return element;
  }

  /**
   * @param {Row} row
   * @param {string} text
   */
  linkValues(row, text) {
    const values = valuesOf(row);
    return text.split(/((?:\bv|%)\d+\b)/).map((piece) => {
      if (!values.includes(piece)) {
        return piece;
      }
      const link = html("span", "value", piece);
      link.classList.toggle("lit", this.focus.values.has(piece));
      link.onclick = (event) => {
        event.stopPropagation();
        this.choose(focusOnValue(this.view, piece), this);
      };
      return link;
    });
  }
}
