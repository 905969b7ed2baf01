// Only one page of rows is in the document at a time, so ten thousand sort and filter at once.
const table = document.getElementById("cohort");
const [filter, previous, next, place] = ["filter", "previous", "next", "place"].map((id) => document.getElementById(id));
const rows = [...table.tBodies[0].rows, ...document.getElementById("more").content.children].map((element) => ({
  element,
  text: [...element.cells].map((cell) => cell.textContent).join(" ").toLowerCase(),
  cells: [...element.cells].map((cell) => (cell.dataset.value ?? cell.textContent).trim()),
}));
const collator = new Intl.Collator(undefined, { numeric: true });

function show(first) {
  const words = filter.value.toLowerCase().split(/\s+/);
  const matching = rows.filter((row) => words.every((word) => row.text.includes(word)));
  const page = matching.slice(first, first + PAGE_ROWS).map((row) => row.element);
  table.tBodies[0].replaceChildren(...page);
  place.value = page.length ? `${first + 1}–${first + page.length} of ${matching.length}` : "No rows";
  previous.disabled = first === 0;
  next.disabled = first + PAGE_ROWS >= matching.length;
  previous.onclick = () => show(first - PAGE_ROWS);
  next.onclick = () => show(first + PAGE_ROWS);
}

// Numbers start with the highest and text with the first. Empty cells stay last either way.
function sortBy(heading) {
  const numeric = "numeric" in heading.dataset;
  const now = heading.getAttribute("aria-sort");
  const descending = now ? now === "ascending" : numeric;
  const compare = numeric ? (a, b) => parseFloat(a) - parseFloat(b) : collator.compare;
  const column = heading.cellIndex;
  rows.sort(({ cells: { [column]: a } }, { cells: { [column]: b } }) =>
    a && b ? compare(a, b) * (descending ? -1 : 1) : !a - !b,
  );
  table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  show(0);
}

table.querySelectorAll("th button").forEach((button) => (button.onclick = () => sortBy(button.parentElement)));
filter.oninput = () => show(0);
show(0);
