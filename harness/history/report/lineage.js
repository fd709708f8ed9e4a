// The lineage as a table that folds. Users' text only ever goes into textContent.
const lines = JSON.parse(document.getElementById("lines").textContent);
const body = document.querySelector("#lineage tbody"), search = document.querySelector("#lineage input");
const columns = document.querySelectorAll("#lineage th.number").length;
const FEW = 40, LONGEST_STRETCH = 12, ENDS = 4, PAGE = 200, LANE = 16;
const HEADINGS = {
  notes: "Notes",
  constants: "Only these constants changed",
  copies: "Its copies read as one variant with these knobs",
  knobs: "Best knobs",
  failures: "Failures",
  diff: "Diff against its base",
};

// A root or a side branch folds everything that descends from it, which is the lines right after it.
const byName = new Map(lines.map((line) => [line.name, line]));
for (const line of lines) {
  line.indent ??= 0;
  line.below = 0;
  line.leadsOn = line.isKey = line.outcome === "holder" || line.recent;
}
for (const line of [...lines].reverse()) {
  const parent = byName.get(line.parent);
  if (parent) parent.below += line.below + 1;
  if (parent && line.leadsOn) parent.leadsOn = true;
}
const canFold = (line) => line.below && (line.forks || !line.parent);
lines.forEach((line, index) => (line.isOpen = lines.length <= FEW || line.leadsOn || index === 0));
let matchesShown = PAGE;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

function button(label, action) {
  const made = element("button", "", label);
  made.onclick = (event) => (event.stopPropagation(), action(), draw());
  return made;
}

function mark(className, lane) {
  const made = element("i", className);
  made.style.left = `${10 + lane * LANE}px`;
  return made;
}

const trunks = (count) => Array.from({ length: count }, (_, lane) => mark("trunk", lane));

function firstCell(line, isFlat) {
  const lane = isFlat ? 0 : line.indent, cell = element("td", "name"), kind = line.inferred ? "inferred" : "";
  const outcome = line.outcome.replace(" ", "-");
  cell.style.paddingLeft = `${24 + lane * LANE}px`;
  if (!isFlat) {
    cell.append(...trunks(lane));
    if (line.parent) cell.append(line.forks ? mark(`fork ${kind}`, lane - 1) : mark(`up ${kind}`, lane));
    if (line.below && (line.isOpen || !canFold(line))) cell.append(mark("down", lane));
  }
  const title = element("div", "title", element("b", "", line.title));
  if (!isFlat && canFold(line)) {
    const toggle = button(`${line.isOpen ? "▾" : "▸"} ${line.below}`, () => (line.isOpen = !line.isOpen));
    toggle.setAttribute("aria-expanded", Boolean(line.isOpen));
    title.append(toggle);
  }
  const remarks = [line.recent && "worked on last", line.fate, line.copies > 1 && `${line.copies} copies`];
  title.append(element("small", `fate ${outcome}`, remarks.filter(Boolean).join("; ")));
  const base = line.parent && `from ${byName.get(line.parent).title}${line.inferred ? " (inferred)" : ""}`;
  const step = [base, line.edit].filter(Boolean).join(": ");
  cell.title = [line.name, line.technique, step].filter(Boolean).join("\n");
  cell.append(mark(`dot ${outcome}`, lane), title, element("div", "about", line.technique));
  cell.append(element("small", "about", step));
  return cell;
}

function rowsOf(line, isFlat) {
  const row = element("tr", line.isShown ? "variant shown" : "variant", firstCell(line, isFlat));
  for (let column = 0; column < columns; column++) {
    const [figure, words, change, holds] = line.cells?.[column] ?? [];
    const parts = [element("div", "", figure), element("small", "", words), element("small", "", change)];
    row.append(element("td", holds ? "number holds" : "number", ...parts));
  }
  row.tabIndex = 0;
  row.onclick = () => ((line.isShown = !line.isShown), draw());
  row.onkeydown = (event) => event.key === "Enter" && event.target === row && row.click();
  return line.isShown ? [row, detailsOf(line)] : [row];
}

function wideRow(className, ...children) {
  return element("tr", className, Object.assign(element("td", "", ...children), { colSpan: columns + 1 }));
}

function detailsOf(line) {
  const parts = Object.keys(HEADINGS).flatMap((key) => {
    const text = line.details?.[key];
    if (!text) return [];
    const kinds = key === "diff" ? { "+": "added", "-": "removed", "@": "hunk" } : {};
    const block = element("pre", "");
    for (const row of text.split("\n")) block.append(element("div", kinds[row[0]] ?? "", row || " "));
    const cut = text.endsWith("…") && element("small", "", "Cut short; harness history --diff has the rest.");
    return [element("h3", "", HEADINGS[key]), block, cut];
  });
  const how = line.inferred ? `, which is inferred: the two are ${line.inferred} alike` : "";
  const origin = line.parent ? `${line.name} comes from ${line.parent}${how}.` : `${line.name} has no base.`;
  return wideRow("details", element("p", "", origin), ...parts);
}

function unfolded() {
  const visible = [];
  for (let index = 0; index < lines.length; index++) {
    const line = lines[index];
    visible.push(line);
    if (canFold(line) && !line.isOpen) index += line.below;
  }
  return visible;
}

// A long stretch with no best, no new tree and no open branch in it shows only its ends.
function treeRows() {
  const rows = [];
  let stretch = [];
  const flush = () => {
    const hidden = lines.length > FEW && stretch.length > LONGEST_STRETCH ? stretch.slice(ENDS, -ENDS) : [];
    const isHidden = new Set(hidden);
    for (const line of stretch) {
      if (line === hidden[0]) rows.push(gapRow(hidden));
      if (!isHidden.has(line)) rows.push(...rowsOf(line, false));
    }
    stretch = [];
  };
  for (const line of unfolded()) {
    const isTree = !line.parent && (line.below >= LONGEST_STRETCH || stretch.at(-1)?.parent);
    if (line.isKey || line.isShown || isTree || (canFold(line) && line.isOpen)) {
      flush();
      rows.push(...rowsOf(line, false));
    } else stretch.push(line);
  }
  flush();
  return rows;
}

function gapRow(hidden) {
  const count = hidden.reduce((sum, line) => sum + 1 + (canFold(line) ? line.below : 0), 0);
  const lanes = hidden[0].parent ? hidden[0].indent + !hidden[0].forks : 0;
  const reveal = () => hidden.slice(0, PAGE).forEach((line) => (line.isKey = true));
  const row = wideRow("gap", ...trunks(lanes), button(`⋯ ${count.toLocaleString("en")} more`, reveal));
  row.firstChild.style.paddingLeft = `${8 + lanes * LANE}px`;
  return row;
}

function matchingRows(words) {
  const matches = lines.filter((line) => {
    const { notes, constants, failures } = line.details ?? {};
    const parts = [line.name, line.outcome, line.fate, line.technique, notes, constants, failures];
    const text = parts.join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const rows = matches.slice(0, matchesShown).flatMap((line) => rowsOf(line, true));
  const rest = matches.length - matchesShown;
  if (rest > 0) rows.push(wideRow("gap", button(`⋯ ${rest} more`, () => (matchesShown += PAGE))));
  return matches.length ? rows : [wideRow("gap", "No variant matches.")];
}

function draw() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean), rows = document.createDocumentFragment();
  for (const row of words.length ? matchingRows(words) : treeRows()) rows.append(row);
  body.replaceChildren(rows);
}

async function unpackDetails() {
  const bytes = Uint8Array.from(atob(document.getElementById("details").textContent), (byte) => byte.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  (await new Response(unpacked).json()).forEach((details, index) => (lines[index].details = details));
  draw();
}

search.oninput = () => ((matchesShown = PAGE), draw());
for (const [id, isOpen] of [["unfold", true], ["fold", false]]) {
  document.getElementById(id).onclick = () => {
    for (const line of lines) line.isOpen = line.isKey = isOpen;
    draw();
  };
}
draw();
unpackDetails();
