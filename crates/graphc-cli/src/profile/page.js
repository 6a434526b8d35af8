// Sorts, filters and groups the table of kernels.
const [filter, group, copies] = ["filter", "group", "copies"].map((id) => document.getElementById(id));
const headings = [...document.querySelectorAll("th")];
const body = document.querySelector("tbody");
const rows = [...body.rows];
const TIME = 1;
const LABEL = headings.length - 1;
let column = TIME;
let direction = -1;

const number = (row, at) => parseFloat(row.cells[at].textContent);
const sum = (some, at) => some.reduce((total, row) => total + number(row, at), 0);

function compare(a, b) {
  if (column === LABEL) return a.cells[LABEL].textContent.localeCompare(b.cells[LABEL].textContent);
  return number(a, column) - number(b, column);
}

function totalRow(name, members) {
  const row = document.createElement("tr");
  const time = sum(members, TIME);
  const share = (100 * time) / (sum(rows, TIME) || 1);
  for (const text of ["", time.toFixed(2), `${share.toFixed(1)}%`, "", "", "", "", "", `${name} (${members.length})`]) {
    row.insertCell().textContent = text;
  }
  row.className = "total";
  return row;
}

function show() {
  const wanted = filter.value.toLowerCase();
  const shown = rows
    .filter((row) => row.cells[LABEL].textContent.toLowerCase().includes(wanted))
    .filter((row) => !copies.checked || row.dataset.copy === "true")
    .sort((a, b) => direction * compare(a, b));
  const groups = [...Map.groupBy(shown, (row) => row.dataset[group.value])];
  groups.sort(([, a], [, b]) => sum(b, TIME) - sum(a, TIME));
  body.replaceChildren(
    ...groups.flatMap(([name, members]) => (group.value ? [totalRow(name, members), ...members] : members)),
  );
  headings.forEach((heading, at) => {
    heading.ariaSort = at !== column ? null : direction < 0 ? "descending" : "ascending";
  });
}

headings.forEach((heading, at) =>
  heading.addEventListener("click", () => {
    [column, direction] = [at, at === column ? -direction : -1];
    show();
  }),
);
[filter, group, copies].forEach((control) => control.addEventListener("input", show));
show();
