// The reader's own verdicts, kept in the browser until they are saved as a file.
const CHOICES = ["supported", "contradicted", "unverifiable", "no_fact"];
const corrections = new Map(withStorage((storage) => JSON.parse(storage.getItem(`factloom-${RUN}`))) ?? []);

// A browser may refuse storage to a local file. Corrections then last until the page closes.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function correct(name, label) {
  corrections.get(name) === label ? corrections.delete(name) : corrections.set(name, label);
  withStorage((storage) => storage.setItem(`factloom-${RUN}`, JSON.stringify([...corrections])));
  showCorrections();
}

function showCorrections() {
  document.getElementById("saving").hidden = !corrections.size;
  document.getElementById("save").textContent = `Save ${corrections.size} correction${corrections.size > 1 ? "s" : ""}`;
  for (const own of document.querySelectorAll("[data-name]")) showCorrection(own);
}

function showCorrection(own) {
  const label = corrections.get(own.dataset.name);
  if (own.dataset.choice) return void (own.ariaPressed = label === own.dataset.choice);
  own.className = label ?? own.dataset.label;
  own.dataset.mark = MARKS[own.className] + (label ? "✎" : "");
}

document.getElementById("save").onclick = () => {
  const lines = [...corrections].map(([name, label]) => {
    const [question_id, sentence] = JSON.parse(name);
    return `${JSON.stringify({ question_id, sentence, label })}\n`;
  });
  const href = URL.createObjectURL(new Blob(lines, { type: "application/x-ndjson" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.jsonl" }).click();
};
showCorrections();
