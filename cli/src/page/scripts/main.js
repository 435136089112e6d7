// Shows the picked function, and keeps its parts on the same selection.

const COLUMNS = /** @type {const} */ (["clif", "selected", "allocated", "assembly"]);

const page = /** @type {PageView} */ (readData("page"));
const picker = /** @type {HTMLSelectElement} */ (byId("picker"));
const finder = /** @type {HTMLInputElement} */ (byId("find"));

function showFunction() {
  const view = /** @type {FunctionView} */ (readData(`function-${picker.selectedIndex}`));
  const columns = COLUMNS.map((name) => new Column(name, view, choose));
  const chart = new RangeChart(view, choose);
  const parts = [...columns, chart, new FlowGraph(view, choose)];

  /**
   * @param {Focus} focus
   * @param {object} origin The part that was clicked, which stays where it is.
   */
  function choose(focus, origin) {
    showDetails(view, focus);
    parts.forEach((part) => part.show(focus, part !== origin));
  }

  document.title = `${page.names[picker.selectedIndex]} · Powerlift`;
  byId("summary").textContent = summarise(view);
  finder.value = "";
  finder.onchange = () => choose(focusOnQuery(view, finder.value.trim()), finder);
  window.onresize = () => [...columns, chart].forEach((part) => part.draw());
  choose(NO_FOCUS, picker);
}

/** @param {FunctionView} view */
function summarise(view) {
  /** @param {Row["kind"]} kind */
  const count = (kind) => view.allocated.filter((row) => row.kind === kind).length;
  const counts = {
    "CLIF instructions": view.clif.filter((row) => row.inst !== undefined).length,
    bytes: view.codeSize,
    blocks: view.blocks.length,
    loops: view.loops.length,
    spills: count("spill"),
    reloads: count("reload"),
  };
  const figures = Object.entries(counts).map(([name, n]) => `${name}: ${n}`);
  return [page.title, ...figures].join(" · ");
}

/**
 * @param {FunctionView} view
 * @param {Focus} focus
 */
function showDetails(view, focus) {
  const rules = view.rules.filter((rule) => rule.insts.some((inst) => focus.insts.has(inst)));
  byId("details").replaceChildren(
    ...focus.remarks.map((remark, index) => html("p", index ? "" : "label", remark)),
    ...rules.flatMap((rule) => [html("div", "note", rule.place), html("pre", "", rule.text)]),
  );
}

page.names.forEach((name) => picker.add(new Option(name)));
picker.onchange = showFunction;
showFunction();
