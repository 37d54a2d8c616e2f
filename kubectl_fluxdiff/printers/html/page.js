"use strict";
// Only a few objects are drawn at a time, so that a report of thousands opens at once.
const BATCH = 40;
// Aligning two lines costs the product of their lengths.
const MOST_WORD_PAIRS = 250000;
const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const view = { shown: [], first: 0, end: 0, current: -1, isSplit: false };

// Strings become text nodes here, so nothing in a report is ever parsed as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

function link(object, className, text) {
  const button = element("button", className, text);
  button.type = "button";
  button.onclick = () => {
    if (!view.shown.includes(object)) {
      byId("filters").reset();
      filter();
    }
    goTo(view.shown.indexOf(object));
  };
  return button;
}

function groups(items, keyOf) {
  const found = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!found.has(key)) found.set(key, []);
    found.get(key).push(item);
  }
  return [...found];
}

// The findings

function section(title, items) {
  return items.length ? [element("h2", "", title), element("ul", "", items)] : [];
}

function drawFindings() {
  const marked = report.objects.flatMap((object) => object.risks.map(([risk, reason]) => ({ risk, reason, object })));
  marked.sort((a, b) => report.riskOrder.indexOf(a.risk) - report.riskOrder.indexOf(b.risk));
  const risks = groups(marked, (one) => `${one.risk} ${one.reason}`).map(([, own]) => {
    const { risk, reason, object } = own[0];
    const others = own.length > 1 ? ` and ${own.length - 1} more` : "";
    return element("li", "", element("b", `risk ${risk}`, risk), " ", link(object, "", object.name), `${others}: ${reason}`);
  });
  const problems = report.problems.map(([level, text]) => element("li", "", element("b", level, level), ` ${text}`));
  const row = (tag, cells) => element("tr", "", cells.map((cell) => element(tag, "", cell)));
  const charts = [row("th", ["HelmRelease", "Chart", "From", "To"]), ...report.charts.map((cells) => row("td", cells))];
  byId("findings").append(
    ...(report.allClear ? [element("p", "", `${report.allClear}.`)] : []),
    ...section("Risks", risks),
    ...section("Problems", problems),
    ...(report.charts.length ? [element("h2", "", "Charts"), element("table", "charts", charts)] : []),
  );
}

// The tree

function branch(title, objects, children, isOpen) {
  const details = element("details", "", element("summary", "", `${title} `, element("span", "place", `${objects.length}`)));
  const fill = () => details.children.length === 1 && details.append(...children());
  details.ontoggle = fill;
  details.open = isOpen;
  if (isOpen) fill();
  return details;
}

function drawTree() {
  const isSmall = view.shown.length <= 200;
  const leaves = (objects) => objects.map((object) => link(object, object.action, object.name));
  const owners = (objects) =>
    groups(objects, (object) => object.owner).map(([name, own]) => branch(name, own, () => leaves(own), isSmall));
  const clusters = groups(view.shown, (object) => object.cluster);
  const isOpen = isSmall || clusters.length === 1;
  byId("tree").replaceChildren(...clusters.map(([name, own]) => branch(name || ".", own, () => owners(own), isOpen)));
}

// The diffs

// Returns each of the two lines as nodes, in which the words that the other lacks are marked.
function changedWords(oldText, newText) {
  const [a, b] = [oldText, newText].map((text) => text.match(/\w+|\s+|[^]/gu) || []);
  if (a.length * b.length > MOST_WORD_PAIRS) return [[oldText], [newText]];
  const common = Array.from({ length: a.length + 1 }, () => new Uint32Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const [left, right] = [[], []];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] === b[j]) {
      left.push(a[i++]);
      right.push(b[j++]);
    } else if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) {
      left.push(element("del", "", a[i++]));
    } else {
      right.push(element("ins", "", b[j++]));
    }
  }
  return [left, right];
}

// Yields the headers of hunks, lines that both sides have, and runs of removed and added lines.
function* blocks(diff) {
  let [oldNumber, newNumber, removed, added] = [0, 0, [], []];
  for (const line of [...diff.split("\n"), ""]) {
    const text = line.slice(1);
    if (line[0] === "-") removed.push({ number: oldNumber++, parts: [text], sign: "-", style: "removed" });
    else if (line[0] === "+") added.push({ number: newNumber++, parts: [text], sign: "+", style: "added" });
    else {
      for (let at = 0; at < Math.min(removed.length, added.length); at++) {
        [removed[at].parts, added[at].parts] = changedWords(removed[at].parts[0], added[at].parts[0]);
      }
      yield { removed, added };
      [removed, added] = [[], []];
      const header = line.match(/^@@ -(\d+),\d+ \+(\d+),\d+ @@/);
      if (header) [oldNumber, newNumber] = [Number(header[1]), Number(header[2])];
      const kept = (number) => ({ number, parts: [text], sign: " ", style: "" });
      if (line) yield header ? { header: line } : { kept: [kept(oldNumber++), kept(newNumber++)] };
    }
  }
}

function diffTable(diff) {
  const number = (line) => element("td", "number", line && `${line.number}`);
  const text = (line) => (line ? element("td", line.style, line.sign, line.parts) : element("td"));
  const columns = view.isSplit ? ["number", "", "number", ""] : ["number", "number", ""];
  const table = element("table", "diff", element("colgroup", "", columns.map((name) => element("col", name))));
  const row = (left, right) => {
    const cells = view.isSplit ? [number(left), text(left), number(right), text(right)] : [number(left), number(right), text(left || right)];
    table.append(element("tr", "", cells));
  };
  for (const { header, kept, removed, added } of blocks(diff)) {
    if (header) {
      const cell = element("td", "hunk", header);
      cell.colSpan = columns.length;
      table.append(element("tr", "", cell));
    } else if (kept) row(...kept);
    else if (view.isSplit) for (let at = 0; at < Math.max(removed.length, added.length); at++) row(removed[at], added[at]);
    else {
      for (const line of removed) row(line, null);
      for (const line of added) row(null, line);
    }
  }
  return table;
}

function card(object) {
  const place = element("span", "place", ` in ${[object.cluster, object.owner].filter(Boolean).join(" › ")}`);
  const made = element(
    "article",
    "",
    element("h3", "", element("span", object.action, object.word), ` ${object.name}`, place),
    object.message && element("p", "", object.message),
    object.risks.map(([risk, reason]) => element("p", "", element("b", `risk ${risk}`, risk), ` ${reason}`)),
    object.diff && diffTable(object.diff),
  );
  made.tabIndex = -1;
  return made;
}

function drawMore() {
  const batch = view.shown.slice(view.end, view.end + BATCH);
  byId("objects").append(...batch.map(card));
  view.end += batch.length;
  byId("more").hidden = view.end >= view.shown.length;
}

function drawFrom(first) {
  view.first = view.end = first;
  const earlier = first ? [link(view.shown[Math.max(0, first - BATCH)], "", `Show earlier (${first})`)] : [];
  byId("objects").replaceChildren(...earlier);
  drawMore();
}

function goTo(index) {
  if (index < 0 || index >= view.shown.length) return;
  if (index === view.end) drawMore();
  if (index < view.first || index >= view.end) drawFrom(index);
  view.current = index;
  const target = byId("objects").querySelectorAll("article")[index - view.first];
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// The controls

function filter() {
  const [words, action, kind, risk] = ["search", "action", "kind", "risk"].map((id) => byId(id).value);
  const sought = words.toLowerCase().split(/\s+/).filter(Boolean);
  const textOf = (o) => (o.text ??= [o.cluster, o.owner, o.name, o.message, ...o.risks.flat(), o.diff].join("\n").toLowerCase());
  view.shown = report.objects.filter(
    (object) =>
      (!action || object.word === action) &&
      (!kind || object.kind === kind) &&
      (!risk || object.risks.some(([name]) => name === risk)) &&
      sought.every((word) => textOf(object).includes(word)),
  );
  view.current = -1;
  byId("count").textContent = `${view.shown.length} of ${report.objects.length} objects`;
  drawTree();
  drawFrom(0);
}

function offer(id, values) {
  for (const [value, own] of groups(values, (one) => one).sort()) byId(id).append(new Option(`${value} (${own.length})`, value));
}

function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  byId("theme").setAttribute("aria-pressed", isDark);
}

byId("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
byId("layout").onclick = () => {
  view.isSplit = !view.isSplit;
  byId("layout").setAttribute("aria-pressed", view.isSplit);
  drawFrom(view.first);
  goTo(view.current);
};
byId("more").onclick = drawMore;
byId("filters").oninput = filter;
byId("filters").onsubmit = (event) => {
  event.preventDefault();
  goTo(0);
};
document.onkeydown = (event) => {
  if (event.key === "Escape") document.activeElement.blur();
  if (event.target.matches?.("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const act = {
    "/": () => byId("search").focus(),
    j: () => goTo(view.current + 1),
    k: () => goTo(view.current - 1),
    s: () => byId("layout").click(),
    d: () => byId("theme").click(),
  }[event.key];
  if (act) {
    event.preventDefault();
    act();
  }
};

byId("verdict").textContent = report.verdict;
offer("action", report.objects.map((object) => object.word));
offer("kind", report.objects.map((object) => object.kind));
offer("risk", report.objects.flatMap((object) => object.risks.map(([risk]) => risk)));
setDark(matchMedia("(prefers-color-scheme: dark)").matches);
drawFindings();
filter();
new IntersectionObserver((entries) => entries.some((entry) => entry.isIntersecting) && drawMore()).observe(byId("more"));
