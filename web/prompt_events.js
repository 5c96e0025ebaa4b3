// Relates the server's events to the workflow and the node that they are about.
import { api } from "../../scripts/api.js";

let currentJob = {};

/** Yields [execution id, node]. Inside a subgraph the id is a path such as "12:3". */
export function* walkNodes(graph, prefix = "") {
  for (const node of graph.nodes) {
    yield [`${prefix}${node.id}`, node];
    if (node.isSubgraphNode()) yield* walkNodes(node.subgraph, `${prefix}${node.id}:`);
  }
}

/** The prompt's own workflow, which is not the open one if the user has switched tabs. */
function fetchWorkflowId(promptId) {
  if (currentJob.promptId !== promptId) {
    const request = async () => (await api.fetchApi(`/jobs/${promptId}`)).json();
    // Chained to the previous job's request, so that events are handled in their order.
    const job = Promise.resolve(currentJob.workflowId).then(request);
    currentJob = { promptId, workflowId: job.then((data) => data.workflow_id, console.warn) };
  }
  return currentJob.workflowId;
}

/** `handle` gets the id of the workflow that queued the prompt, and the event's data. */
export function onPromptEvent(type, handle) {
  api.addEventListener(type, async ({ detail }) => {
    const workflowId = await fetchWorkflowId(detail.prompt_id);
    if (workflowId) handle(workflowId, detail);
  });
}
