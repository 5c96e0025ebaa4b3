// Adds custom widgets to the pack's nodes. An input's `gsvton_*` options select the widget.
import { app } from "../../scripts/app.js";
import { Compare } from "./compare.js";
import { createElement } from "./dom.js";
import { displayMessages, listenForMessages } from "./messages.js";
import { isPackType } from "./node_types.js";
import { PointEditor } from "./point_editor.js";
import { onPromptEvent, walkNodes } from "./prompt_events.js";
import { applyTemplateView, readTemplateView } from "./template_view.js";
import { addUploadButton } from "./upload.js";

const MIN_PANEL_HEIGHT = 300;
const outputHandlers = new WeakMap();

function addPanel(node, name, panel) {
  const options = { serialize: false, hideOnZoom: false, getMinHeight: () => MIN_PANEL_HEIGHT };
  node.addDOMWidget(name, name, panel.element, options).serialize = false;
  outputHandlers.set(node, (output) => output?.[name] && panel.show(output[name].at(-1)));
}

/** Not through node.onExecuted, which the host can skip for a run that is entirely cached. */
function showOutput(workflowId, { node: executionId, output }) {
  if (workflowId !== app.rootGraph.id) return;
  outputHandlers.get(new Map(walkNodes(app.rootGraph)).get(executionId))?.(output);
}

app.registerExtension({
  name: "GSVTON",

  setup() {
    const href = new URL("style.css", import.meta.url);
    document.head.append(createElement("link", { rel: "stylesheet", href }));
    listenForMessages();
    onPromptEvent("executed", showOutput);
  },

  beforeConfigureGraph: readTemplateView,

  afterConfigureGraph() {
    applyTemplateView();
    displayMessages();
  },

  nodeCreated(node) {
    if (!isPackType(node.comfyClass)) return;
    const { required, optional } = node.constructor.nodeData.input;
    for (const [name, [, options]] of Object.entries({ ...required, ...optional })) {
      const widget = node.widgets?.find((widget) => widget.name === name);
      if (options?.gsvton_upload) addUploadButton(node, widget, options.gsvton_upload);
      if (options?.gsvton_points) addPanel(node, "gsvton_points", new PointEditor(widget));
    }
    if (node.comfyClass === "GSVTON_Compare") addPanel(node, "gsvton_compare", new Compare());
  },

  // Undo and switching workflow tabs recreate the nodes, so their outputs are displayed again.
  onNodeOutputsUpdated(outputs) {
    for (const node of app.rootGraph.nodes) outputHandlers.get(node)?.(outputs[node.id]);
  },
});
