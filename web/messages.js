// Routes stages, notices, saved file names and error causes to their nodes. See nodes/messages.py.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { getMessages, updateMessages } from "./message_store.js";
import { displayLines } from "./message_widget.js";
import { isPackType } from "./node_types.js";
import { onPromptEvent, walkNodes } from "./prompt_events.js";

let currentStage = {};

function listLines(workflowId, executionId) {
  const { refusals = [], error, files = [], notices = [] } = getMessages(workflowId, executionId);
  const isRunning =
    currentStage.workflowId === workflowId && currentStage.executionId === executionId;
  return [
    ...(isRunning && currentStage.text ? [["stage-name", `${currentStage.text}…`]] : []),
    ...(error && !refusals.length ? [error] : refusals).map((text) => ["error", text]),
    ...files.map((path) => ["file", `Saved ${path}`]),
    ...notices.map((text) => ["notice", text]),
  ];
}

export function displayMessages() {
  const linesByNode = new Map(); // the instances of a subgraph share its nodes
  for (const [executionId, node] of walkNodes(app.rootGraph)) {
    if (!isPackType(node.comfyClass)) continue;
    const lines = listLines(app.rootGraph.id, executionId);
    linesByNode.set(node, [...(linesByNode.get(node) ?? []), ...lines]);
  }
  for (const [node, lines] of linesByNode) displayLines(node, lines);
}

function displayAfter(type, handle) {
  onPromptEvent(type, (workflowId, data) => {
    handle(workflowId, data);
    displayMessages();
  });
}

/** The host repeats a node's own validation message for each input, after that input's name. */
function formatValidationErrors(errors) {
  const texts = errors.map(({ type, message, details, extra_info: extra }) =>
    type === "custom_validation_failed"
      ? details.replace(`${extra.input_name} - `, "")
      : `${message}: ${details}`,
  );
  return [...new Set(texts)];
}

/** The host dispatches no event for a prompt that fails validation. */
function observeValidationErrors() {
  const queuePrompt = api.queuePrompt;
  api.queuePrompt = function (position, prompt, ...options) {
    const recordErrors = (response) => {
      for (const [executionId, { class_type: type }] of Object.entries(prompt.output)) {
        if (!isPackType(type)) continue;
        const refusals = formatValidationErrors(response?.node_errors?.[executionId]?.errors ?? []);
        updateMessages(prompt.workflow?.id, executionId, { refusals });
      }
      displayMessages();
    };
    const result = queuePrompt.call(this, position, prompt, ...options);
    result.then(recordErrors, (error) => recordErrors(error.response));
    return result;
  };
}

export function listenForMessages() {
  displayAfter("gsvton_messages", (workflowId, { node, stage, notices, error }) => {
    currentStage = { workflowId, executionId: node, text: stage };
    updateMessages(workflowId, node, { notices, error, files: [] });
  });
  // The host also sends this for a cached node, with the output of its last execution.
  displayAfter("executed", (workflowId, { node, output }) => {
    if (!output?.gsvton_notices) return;
    const files = (output.files ?? []).map(({ type, subfolder, filename }) =>
      [type, subfolder, filename].filter(Boolean).join("/").replaceAll("\\", "/"),
    );
    // The items of a list, such as the sizes of one chart, can repeat a notice.
    const notices = [...new Set(output.gsvton_notices)];
    updateMessages(workflowId, node, { notices, error: "", files });
  });
  displayAfter("execution_cached", (workflowId, { nodes }) => {
    for (const node of nodes) updateMessages(workflowId, node, { error: "" });
  });
  api.addEventListener("reconnecting", () => {
    currentStage = {};
    displayMessages();
  });
  app.canvas.canvas.addEventListener("litegraph:set-graph", displayMessages);
  observeValidationErrors();
}
