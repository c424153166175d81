// The server's API. Paths are relative, so that the page also works behind a proxy's prefix.

export class Server {
  key = "";

  constructor(onLocked) {
    this.onLocked = onLocked;
  }

  async modelName() {
    return (await (await this.#call("v1/models")).json()).data[0].id;
  }

  async check(image, text, signal) {
    return (await this.#call("v1/check", { image, text }, signal)).json();
  }

  // Calls `onText` with each piece, and returns the answer's record.
  async ask(image, text, settings, onText, signal) {
    const content = [{ type: "image_url", image_url: { url: image } }, { type: "text", text }];
    const request = { messages: [{ role: "user", content }], method: "grounded", settings, stream: true };
    let record;
    for await (const { error, choices } of events(await this.#call("v1/chat/completions", request, signal))) {
      if (error) throw new Error(error.message);
      onText(choices[0].delta.content ?? "");
      record = choices[0].veridical;
    }
    if (!record) throw new Error("The answer was cut off; ask again.");
    return record;
  }

  async #call(path, body, signal) {
    const headers = { "Content-Type": "application/json", ...(this.key && { Authorization: `Bearer ${this.key}` }) };
    const request = { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal };
    const response = await fetch(path, request).catch(() => {
      throw new Error("The server cannot be reached; check that it is running.");
    });
    if (response.ok) return response;
    if (response.status === 401) {
      this.onLocked();
      throw new Error(this.key ? "That API key is wrong; enter it again." : "This server needs an API key.");
    }
    const refusal = await response.json().catch(() => null);
    throw new Error(refusal?.error?.message ?? `The server answered ${response.status}.`);
  }
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      if (block !== "data: [DONE]") yield JSON.parse(block.slice("data: ".length));
    }
  }
}
