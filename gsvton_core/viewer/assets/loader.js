// Decodes the page's payloads, imports its modules and starts the application.

const FIRST_DIGIT = 40; // the code of "("
const ESCAPED_DIGIT = 126; // "~", which stands for "<"
const LESS_THAN = 60;
const payloadElements = document.querySelectorAll("script[data-bytes]");

function decodeBase85(text) {
  const words = new DataView(new ArrayBuffer((text.length / 5) * 4));
  for (let offset = 0, position = 0; offset < words.byteLength; offset += 4) {
    let word = 0;
    for (let digit = 0; digit < 5; digit++) {
      const code = text.charCodeAt(position++);
      word = word * 85 + (code === ESCAPED_DIGIT ? LESS_THAN : code) - FIRST_DIGIT;
    }
    words.setUint32(offset, word);
  }
  return words.buffer;
}

/** Returns the decompressed bytes of the payload at `index`. */
async function readPayload(index) {
  const { textContent, dataset } = payloadElements[index];
  const compressed = new Uint8Array(decodeBase85(textContent), 0, Number(dataset.bytes));
  const stream = new Response(compressed).body.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** Imports the last of `modules`, which are pairs of specifier and payload in dependency order. */
async function importModules(modules) {
  const urls = new Map();
  for (const [specifier, index] of modules) {
    // An import map cannot be used, since a blob has no base URL for relative specifiers.
    const source = new TextDecoder()
      .decode(await readPayload(index))
      .replace(/\bfrom ?["']([^"'\n]+)["']/g, (statement, name) =>
        urls.has(name) ? `from "${urls.get(name)}"` : statement,
      );
    urls.set(specifier, URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  }
  return import([...urls.values()].at(-1));
}

function showError(error) {
  console.error(error);
  document.querySelector("#status").textContent =
    `The viewer cannot run in this browser. It needs WebGL 2 and WebAssembly. (${error.message})`;
}

document.querySelector("#show-licences").onclick = () =>
  document.querySelector("dialog").showModal();
try {
  const manifest = JSON.parse(document.querySelector("#manifest").textContent);
  const { startApplication } = await importModules(manifest.modules);
  startApplication(manifest, readPayload, showError);
} catch (error) {
  showError(error);
}
