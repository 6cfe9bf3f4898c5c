// Text reaches the page through textContent alone.
const PAGE = 20;
const blocks = document.getElementsByClassName("block");
const [input, list, more, status] = ["search", "pairs", "more", "status"].map((id) => document.getElementById(id));
const loaded = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
let matches;

function element(tag, text = "", ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  made.append(...children);
  return made;
}

function unpack(block) {
  const binary = atob(block.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Yields null between blocks, where a search that has been replaced can stop.
async function* matching(query) {
  for (let number = 0; number < blocks.length; number++) {
    const [strings, rows] = await unpack(blocks[number]);
    for (const row of rows) {
      const responses = row.slice(3).map(([, parts]) => parts.flatMap((part) => part[2].map((n) => strings[n])).join(""));
      if ([...row[0].slice(0, 2).map((n) => strings[n]), ...responses].some((text) => text.toLowerCase().includes(query))) yield card(row, strings);
    }
    yield null;
    await loaded;
  }
}

function sentence([label, p, pieces, evidence], strings) {
  const [first, ...rest] = pieces.map((number) => strings[number]);
  if (!label) return [first];
  const body = first.trimStart();
  const words = rest.map((text, place) => (place % 2 ? text : element("mark", text)));
  const span = Object.assign(element("span", body, ...words), { className: label, tabIndex: 0 });
  span.dataset.mark = MARKS[label];
  const verdict = label.replace("_", " ") + (p === null ? "" : `, p(hallucination) ${p}`);
  const quote = element("q", "", element("b", verdict), ...evidence.map((number) => `\n${strings[number]}`));
  quote.className = label;
  span.onclick = () => (quote.isConnected ? quote.remove() : span.after(quote));
  span.onkeydown = (event) => event.key === "Enter" && span.click();
  return [first.slice(0, first.length - body.length), span];
}

function card([[question, , shown], preference, kind, ...sides], strings) {
  const title = element("h3", strings[question], element("small", `${kind} pair, soft label ${preference}`));
  const columns = sides.map(([heading, parts]) =>
    element(
      "div",
      "",
      element("small", strings[heading]),
      element("p", "", ...parts.flatMap((part) => sentence(part, strings))),
    ),
  );
  const prompt = element("details", "", element("summary", "What the model was shown"), element("p", strings[shown]));
  return element("article", "", title, ...(strings[shown] ? [prompt] : []), ...columns);
}

async function showMore() {
  const own = matches;
  const wanted = list.children.length + PAGE;
  more.hidden = true;
  status.textContent = "Searching…";
  while (list.children.length < wanted) {
    const { value, done } = await own.next();
    if (own !== matches) return;
    if (done) return void (status.textContent = `${list.children.length} in all.`);
    if (value) list.append(value);
  }
  more.hidden = false;
  status.textContent = `${list.children.length} shown.`;
}

function search() {
  matches = matching(input.value.trim().toLowerCase());
  list.replaceChildren();
  showMore();
}

input.oninput = search;
more.onclick = showMore;
