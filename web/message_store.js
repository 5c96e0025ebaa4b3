// Each node's latest messages, by workflow id and execution id. They are in the browser's storage
// and not in the workflow, which users share and which the host embeds in saved images.

const STORAGE_KEY = "GSVTON.messages";
const MAX_WORKFLOW_COUNT = 20; // the host's unsaved drafts share the same quota of about 5 MB

/** Entries are [workflow id, messages by execution id], the most recently changed last. */
function readStoredEntries() {
  try {
    return new Map(JSON.parse(localStorage.getItem(STORAGE_KEY)));
  } catch {
    return new Map(); // the stored value is corrupt
  }
}

const workflows = readStoredEntries();

export function getMessages(workflowId, executionId) {
  return workflows.get(workflowId)?.[executionId] ?? {};
}

/** `fields` has any of `notices`, `files`, `error` and `refusals`; the others keep their values. */
export function updateMessages(workflowId, executionId, fields) {
  const previous = getMessages(workflowId, executionId);
  const entries = Object.entries({ ...previous, ...fields }).filter(([, value]) => value.length);
  const updated = Object.fromEntries(entries);
  if (JSON.stringify(updated) === JSON.stringify(previous)) return;
  const nodes = { ...workflows.get(workflowId), [executionId]: updated };
  workflows.set(workflowId, nodes);

  const stored = readStoredEntries(); // another window may have added to it
  stored.delete(workflowId);
  stored.set(workflowId, nodes);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify([...stored].slice(-MAX_WORKFLOW_COUNT)));
  } catch (error) {
    console.warn("GS-VTON: node messages will not survive a reload.", error);
  }
}
