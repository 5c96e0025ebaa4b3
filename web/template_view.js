// Opens a template at the view stored in it. The host would zoom out until every node fits, which
// makes the note too small to read.
import { app } from "../../scripts/app.js";

const TEMPLATE_FLAG = "gsvton_template"; // in the workflow's `extra`

let pendingView = null;

export function readTemplateView({ extra }) {
  pendingView = extra?.[TEMPLATE_FLAG] ? structuredClone(extra.ds) : null;
  // Without the flag, a saved copy, an undo or a reload keeps the user's own view.
  delete extra?.[TEMPLATE_FLAG];
}

export function applyTemplateView() {
  if (!pendingView) return;
  app.canvas.ds.scale = pendingView.scale;
  app.canvas.ds.offset = pendingView.offset;
  app.canvas.setDirty(true, true);
}
