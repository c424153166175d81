// Shows a text with its claims. Text reaches the page only as text nodes, never as markup.

const GRAVITY = ["supported", "unchecked", "doubted"];

export const statusOf = (claim) => (claim.supported === null ? "unchecked" : claim.supported ? "supported" : "doubted");
const percent = (risk) => `${Math.round(100 * risk)}%`;
const element = (name, properties) => Object.assign(document.createElement(name), properties);

export function verdictOf(claim) {
  const risk = claim.risk === null ? "" : `, risk ${percent(claim.risk)}`;
  return `${statusOf(claim)}${risk}: ${claim.text} (${claim.kind})`; // a narrow screen cuts the end off
}

export class Result {
  #running = new AbortController();

  constructor(section, onPoint) {
    section.append(document.getElementById("result").content.cloneNode(true));
    Object.assign(this, { section, onPoint });
    [this.text, this.risk, this.note, this.removed] = [".text", ".risk", ".note", "details"].map((selector) =>
      section.querySelector(selector),
    );
  }

  get busy() {
    return this.section.ariaBusy === "true";
  }

  stop() {
    this.#running.abort();
    if (this.busy) this.note.textContent = "Stopped, and not checked.";
    this.section.ariaBusy = "false";
  }

  clear() {
    this.stop();
    this.text.textContent = this.note.textContent = "";
    this.note.classList.remove("error");
    this.risk.hidden = this.removed.hidden = true;
  }

  // `request` takes a listener for pieces of text and an abort signal, and gives a record.
  async fill(request) {
    this.clear();
    const { signal } = (this.#running = new AbortController());
    this.section.ariaBusy = "true";
    try {
      const record = await request((piece) => signal.aborted || this.text.append(piece), signal);
      if (signal.aborted) return;
      this.#show(record);
    } catch (error) {
      if (signal.aborted) return;
      this.note.textContent = error.message;
      this.note.classList.add("error");
    }
    this.section.ariaBusy = "false";
  }

  #show({ text, claims, risk, removed, seconds, finish_reason }) {
    this.text.replaceChildren(...this.#pieces(text, claims));
    const doubted = claims.some((claim) => claim.supported === false);
    this.risk.className = `risk ${doubted ? "doubted" : risk !== null && risk < 0.5 ? "supported" : "unchecked"}`;
    this.risk.textContent = risk === null ? "not checked" : `risk ${percent(risk)}`;
    this.risk.hidden = false;
    this.note.textContent = `${seconds.toFixed(1)} s${finish_reason === "length" ? ", cut at the token limit" : ""}`;
    this.removed.querySelector("ul").replaceChildren(...removed.map(removal));
    this.removed.hidden = !removed.length;
  }

  // Claims may overlap. The gravest shows, and of equals the shortest, so that each keeps a piece if it can.
  *#pieces(text, claims) {
    const characters = Array.from(text); // offsets count code points, whereas strings count UTF-16 units
    const gravity = (claim) => GRAVITY.indexOf(statusOf(claim));
    const ranked = [...claims].sort((a, b) => gravity(b) - gravity(a) || a.text.length - b.text.length);
    const edges = new Set([characters.length, ...claims.flatMap((claim) => [claim.start, claim.end])]);
    let start = 0;
    for (const end of [...edges].filter(Boolean).sort((a, b) => a - b)) {
      const piece = characters.slice(start, end).join("");
      const claim = ranked.find((claim) => claim.start <= start && end <= claim.end);
      yield claim ? this.#mark(piece, claim) : piece;
      start = end;
    }
  }

  #mark(piece, claim) {
    const mark = element("mark", { className: statusOf(claim), title: verdictOf(claim), tabIndex: 0 });
    mark.append(piece);
    for (const event of ["pointerenter", "focus"]) mark.addEventListener(event, () => this.onPoint(claim, mark));
    return mark;
  }
}

function removal({ text, because, risk }) {
  const item = element("li");
  const reason = risk === null ? because : `“${because}”, risk ${percent(risk)}`;
  item.append(element("del", { textContent: text }), ` (${reason})`);
  return item;
}
