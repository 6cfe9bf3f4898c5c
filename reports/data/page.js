// Text reaches the page through textContent alone.
const PAGE = 20;
const [input, list, more, status] = ["search", "cards", "more", "status"].map((id) => document.getElementById(id));
const loaded = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
let view, matches;

function element(tag, text = "", ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text, dir: "auto" });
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
  const blocks = document.getElementsByClassName(`block-${view}`);
  for (let number = 0; ; number++) {
    if (number >= blocks.length) await loaded;
    if (number >= blocks.length) return;
    const [strings, responses, rows] = await unpack(blocks[number]);
    const has = (text) => text.toLowerCase().includes(query);
    const found = responses.map((parts) => has(parts.flatMap((part) => part[2].map((n) => strings[n])).join("")));
    for (const [about, ...sides] of rows) {
      if (about.slice(0, 2).some((n) => has(strings[n])) || sides.some(([, n]) => found[n])) {
        yield card(about.map((n) => strings[n]), sides.map(([title, n]) => [strings[title], responses[n]]), strings);
      }
    }
    yield null;
  }
}

function sentence([label, p, pieces, lines, isJudged], strings, questionId) {
  const [before, ...texts] = pieces.map((number) => strings[number]);
  if (!label) return [before];
  const words = texts.map((text, place) => (place % 2 ? element("mark", text) : text));
  const span = Object.assign(element("span", "", ...words), { tabIndex: 0, role: "button" });
  const name = JSON.stringify([questionId, texts.join("")]);
  Object.assign(span.dataset, { label, name });
  showCorrection(span);
  const verdict = label.replace("_", " ") + (p === null ? "" : `, p(hallucination) ${p}`);
  const quote = element("q", "", element("b", verdict), ...lines.map((number) => element("div", strings[number])));
  quote.className = label;
  if (questionId && isJudged) quote.append(element("div", "It is: ", ...CHOICES.map((choice) => choiceFor(name, choice))));
  span.onclick = () => {
    quote.isConnected ? quote.remove() : span.after(quote);
    quote.querySelectorAll("button").forEach(showCorrection);
  };
  span.onkeydown = (event) => event.key === "Enter" && span.click();
  return [before, span];
}

function choiceFor(name, choice) {
  const button = element("button", choice.replace("_", " "));
  Object.assign(button.dataset, { name, choice });
  button.onclick = () => correct(name, choice);
  return button;
}

function card([question, topic, shown, caption, questionId], sides, strings) {
  const title = element("h3", question);
  const about = element("small", "", ...[topic, caption].filter(Boolean).map((text) => element("bdi", text)));
  const columns = sides.map(([heading, parts]) => {
    const text = element("p", "", ...parts.flatMap((part) => sentence(part, strings, questionId)));
    // The browser does not look inside the sentences for the paragraph's direction.
    for (const span of text.querySelectorAll("span, mark")) span.removeAttribute("dir");
    return element("div", "", element("small", heading), text);
  });
  const prompt = element("details", "", element("summary", "What the model was shown"), element("p", shown));
  const made = element("article", "", title, about, ...(shown ? [prompt] : []), ...columns);
  made.dir = "ltr";
  if (view === "review") made.querySelector("span").click();
  return made;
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

function show(name) {
  view = list.className = name;
  for (const button of document.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === name;
  for (const note of document.querySelectorAll("[data-only]")) note.hidden = note.dataset.only !== name;
  search();
}

for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => show(button.dataset.view);
input.oninput = search;
more.onclick = showMore;
