// Wires the photo, the forms and the results together.

import { Server } from "./api.js";
import { Result, statusOf, verdictOf } from "./claims.js";

const $ = (id) => document.getElementById(id);
const HINT = $("verdict").textContent;
const server = new Server(() => ($("unlock").hidden = false));
const [plain, grounded, checked] = ["plain", "grounded", "checked"].map((id) => new Result($(id), point));
let image = null; // a data URL of the file as it is, so that the server's boxes are in its pixels

function point(claim, mark) {
  document.querySelector(".pointed")?.classList.remove("pointed");
  mark?.classList.add("pointed");
  $("verdict").textContent = claim ? verdictOf(claim) : HINT;
  $("verdict").className = $("box").className = claim ? statusOf(claim) : "";
  $("box").hidden = !claim?.box;
  if (!claim?.box) return;
  const [x0, y0, x1, y1] = claim.box;
  const { naturalWidth: width, naturalHeight: height } = $("photo");
  const shares = { left: x0 / width, top: y0 / height, width: (x1 - x0) / width, height: (y1 - y0) / height };
  for (const [side, share] of Object.entries(shares)) $("box").style[side] = `${100 * share}%`;
}

function take(file) {
  if (!file) return;
  const reader = new FileReader();
  reader.onerror = () => ($("notice").textContent = "That file cannot be read; choose another.");
  reader.onload = () => {
    $("photo").src = image = reader.result;
    $("notice").textContent = "";
    for (const result of [plain, grounded, checked]) result.clear();
    point(null);
  };
  reader.readAsDataURL(file);
}

function preview(possible) {
  $("photo").parentElement.hidden = !possible;
  $("placeholder").hidden = possible;
  $("placeholder").textContent = "This browser cannot show that file, but the server may still read it.";
}

function onSubmit(form, act) {
  $(form).onsubmit = (event) => {
    event.preventDefault();
    $("notice").textContent = image ? "" : "Choose a photo first.";
    point(null);
    return image ? act() : $("choose").focus();
  };
}

async function connect() {
  try {
    $("model").textContent = await server.modelName();
    $("unlock").hidden = true;
    $("notice").textContent = "";
  } catch (error) {
    $("notice").textContent = error.message;
  }
}

onSubmit("ask", async () => {
  const ask = (settings) => (onText, signal) => server.ask(image, $("prompt").value, settings, onText, signal);
  $("stop").hidden = false;
  // At strictness 0 the model's own words are marked, and none is changed.
  await Promise.all([plain.fill(ask({ "grounded.strictness": 0 })), grounded.fill(ask({}))]);
  $("stop").hidden = !plain.busy && !grounded.busy;
});
onSubmit("check", () => checked.fill((_, signal) => server.check(image, $("text").value, signal)));
$("stop").onclick = () => {
  for (const result of [plain, grounded]) result.stop();
  $("prompt").focus();
};
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  server.key = $("key").value.trim();
  connect();
};

$("photo").onload = () => preview(true);
$("photo").onerror = () => preview(false);
$("choose").onclick = $("placeholder").onclick = () => $("file").click();
$("sample").onclick = async () => take(await (await fetch("sample.png")).blob());
$("file").onchange = () => {
  take($("file").files[0]);
  $("file").value = ""; // so that the same file can be chosen again
};
document.addEventListener("paste", (event) => take(event.clipboardData.files[0]));
document.addEventListener("keydown", (event) => event.key === "Escape" && point(null));
for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") take(event.dataTransfer.files[0]);
  });
}

connect();
