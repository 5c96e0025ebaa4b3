// Connects the product and size selectors to the stage. Names are only ever set as text.

import { attachControls } from "./controls.js";
import { Orbit } from "./orbit.js";
import { createSplats, decodeColumns } from "./splat_codec.js";
import { Stage } from "./stage.js";

const [main, canvas, status, heading, productSelect, sizeGroup] = [
  "main", "canvas", "#status", "h1", "#product", "#sizes",
].map((selector) => document.querySelector(selector));

function createSizeButton(size, isSelected, onSelect) {
  const input = document.createElement("input");
  Object.assign(input, { type: "radio", name: "size", checked: isSelected, onchange: onSelect });
  const label = document.createElement("label");
  label.append(input, size.name ?? "Made to measure");
  return label;
}

/** `readPayload` returns the bytes at one of the payload indices in `manifest`. */
export function startApplication(manifest, readPayload, showError) {
  const { products } = manifest;
  const orbit = new Orbit(manifest.orbit);
  const readColumns = async (index) => decodeColumns(await readPayload(index));
  const commonSplats = readColumns(manifest.common).then(createSplats);
  const removableColumns = readColumns(manifest.removable);
  let selectedSize, shownSize;

  const stage = new Stage(canvas, orbit, () => {
    if (shownSize !== selectedSize) return;
    main.ariaBusy = "false";
    status.textContent = "";
  });

  async function showSize(size) {
    selectedSize = size;
    main.ariaBusy = "true";
    const [common, removable, removedBits, added] = await Promise.all([
      commonSplats, removableColumns, readPayload(size.removed), readColumns(size.added),
    ]);
    if (size !== selectedSize) return;
    await stage.showSplats([common, createSplats(removable, removedBits), createSplats(added)]);
    shownSize = size;
  }

  /** Shows the product at `index`, in the size named `sizeName` if it has that size. */
  function showProduct(index, sizeName) {
    const { name, sizes } = products[index];
    const initialSize = sizes.find((size) => size.name === sizeName) ?? sizes[0];
    document.title = heading.textContent = name;
    productSelect.selectedIndex = index;
    sizeGroup.hidden = sizes.length === 1 && sizes[0].name === null;
    sizeGroup.replaceChildren(
      ...sizes.map((size) =>
        createSizeButton(size, size === initialSize, () => showSize(size).catch(showError)),
      ),
    );
    showSize(initialSize).catch(showError);
  }

  function showLinkedProduct() {
    const parameters = new URLSearchParams(location.hash.slice(1));
    const index = products.findIndex(({ name }) => name === parameters.get("product"));
    showProduct(Math.max(index, 0), parameters.get("size"));
  }

  attachControls(canvas, orbit, () => {
    main.ariaBusy = "true";
    stage.requestFrame();
  });
  productSelect.append(...products.map(({ name }) => new Option(name)));
  productSelect.onchange = () => showProduct(productSelect.selectedIndex, selectedSize.name);
  (products.length > 1 ? productSelect : heading).hidden = false;
  document.querySelector("nav").hidden = false;
  addEventListener("hashchange", showLinkedProduct);
  showLinkedProduct();
}
