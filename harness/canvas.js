// Browser-side helpers that canvas.py calls through `window.harness`.
(() => {
  const getNodeName = (node) =>
    node.title === node.constructor.title ? node.type.replace("GSVTON_", "") : node.title;
  const getNodes = () => app.rootGraph.nodes;

  function findNode(name) {
    const matches = getNodes().filter((node) => getNodeName(node) === name);
    if (matches.length !== 1) throw new Error(`${matches.length} nodes are named ${name}`);
    return matches[0];
  }

  function findWidget(name, widgetName) {
    const widget = findNode(name).widgets.find((candidate) => candidate.name === widgetName);
    if (!widget) throw new Error(`${name} has no widget ${widgetName}`);
    return widget;
  }

  /** Left, top, width and height, title bar included. Vue may draw a node larger than its size. */
  function measureBox({ id, pos: [x, y], size: [width, height] }) {
    const titleHeight = LiteGraph.NODE_TITLE_HEIGHT;
    const element = document.querySelector(`.lg-node[data-node-id="${id}"]`);
    return [
      x,
      y - titleHeight,
      element?.offsetWidth ?? width,
      element?.offsetHeight ?? height + titleHeight,
    ];
  }

  let isDrawing = true;
  const pendingCallbacks = [];
  const requestFrame = window.requestAnimationFrame.bind(window);
  window.requestAnimationFrame = (callback) =>
    requestFrame((time) => (isDrawing ? callback(time) : pendingCallbacks.push(callback)));

  // CSS animations repaint without requestAnimationFrame. Opacity does not affect the layout.
  const pauseStyleSheet = new CSSStyleSheet();
  pauseStyleSheet.replaceSync(`
    body { opacity: 0 !important; }
    *, ::before, ::after { animation-play-state: paused !important; transition: none !important; }
  `);
  document.adoptedStyleSheets.push(pauseStyleSheet);
  pauseStyleSheet.disabled = true;

  // Each step of a progress bar triggers a layout, so a paused page gets only changes of state.
  let nodeStates = null;
  function isProgressStep({ type, data }) {
    if (type !== "progress_state") return type === "progress";
    const previousStates = nodeStates;
    const states = Object.entries(data.nodes).map(([id, { state }]) => [id, state]);
    nodeStates = JSON.stringify([data.prompt_id, states]);
    return nodeStates === previousStates;
  }
  window.WebSocket = class extends WebSocket {
    constructor(...options) {
      super(...options);
      this.addEventListener("message", (event) => {
        const isStep = typeof event.data === "string" && isProgressStep(JSON.parse(event.data));
        if (isStep && !isDrawing) event.stopImmediatePropagation();
      });
    }
  };

  // The host's viewer still loads each splat, but would take seconds a frame to draw it in software.
  for (const method of ["clear", "drawArrays", "drawElements", "drawElementsInstanced"]) {
    WebGL2RenderingContext.prototype[method] = () => {};
  }
  const { getContext } = HTMLCanvasElement.prototype;
  HTMLCanvasElement.prototype.getContext = function (type, options) {
    return getContext.call(this, type, { ...options, antialias: false });
  };

  let nodeDefinitions = null;

  /** Refreshes the combos if their options have changed, since that registers every node again. */
  async function refreshStaleCombos() {
    const currentDefinitions = await (await app.api.fetchApi("/object_info")).text();
    if (currentDefinitions !== nodeDefinitions) await app.refreshComboInNodes();
    nodeDefinitions = currentDefinitions;
  }

  window.harness = {
    findNode,

    setDrawing(isEnabled) {
      isDrawing = pauseStyleSheet.disabled = isEnabled;
      if (isEnabled) pendingCallbacks.splice(0).forEach(window.requestAnimationFrame);
    },

    setSetting: (setting, value) => app.extensionManager.setting.set(setting, value),

    async openWorkflow(url) {
      const graph = await (await app.api.fetchApi(url)).json();
      await refreshStaleCombos();
      await app.loadGraphData(graph, true, true, "test", { openSource: "template" });
    },

    /** Opens an API prompt as a new workflow, with each node titled by its key. */
    async openPrompt(prompt) {
      await refreshStaleCombos();
      await app.extensionManager.command.execute("Comfy.NewBlankWorkflow");
      for (const [index, [title, { class_type: type }]] of Object.entries(prompt).entries()) {
        const node = Object.assign(LiteGraph.createNode(type), { title, pos: [400 * index, 0] });
        app.rootGraph.add(node);
        node.setSize([360, node.size[1]]);
      }
      for (const [name, { inputs }] of Object.entries(prompt)) {
        for (const [key, value] of Object.entries(inputs)) {
          if (Array.isArray(value)) this.connectNodes(...value, name, key);
          else this.setWidgetValues({ [name]: { [key]: value } });
        }
      }
      app.extensionManager.workflow.activeWorkflow.changeTracker.checkState();
    },

    connectNodes: (source, slot, target, input) =>
      void findNode(source).connect(slot, findNode(target), input),

    convertToSubgraph: () => void app.rootGraph.convertToSubgraph(new Set(getNodes())),

    enterSubgraph() {
      const [node] = getNodes();
      app.canvas.openSubgraph(node.subgraph, node);
    },

    closeWorkflow() {
      app.rootGraph.clear();
      this.setDrawing(false);
    },

    setWidgetValues(changes) {
      for (const [name, values] of Object.entries(changes)) {
        for (const [key, value] of Object.entries(values)) {
          const widget = findWidget(name, key);
          const previous = widget.value;
          widget.value = value;
          widget.callback?.(value);
          findNode(name).onWidgetChanged?.(key, value, previous, widget);
        }
      }
    },

    getWidgetValue: (name, widget) => findWidget(name, widget).value,

    /** Replaces node `name` with a node of `type`, keeping the name and the links of output 0. */
    replaceNode(name, type) {
      const oldNode = findNode(name);
      const newNode = Object.assign(LiteGraph.createNode(type), {
        title: name,
        pos: [...oldNode.pos],
      });
      app.rootGraph.add(newNode);
      for (const link of [...oldNode.outputs[0].links].map((id) => app.rootGraph.getLink(id))) {
        newNode.connect(0, app.rootGraph.getNodeById(link.target_id), link.target_slot);
      }
      app.rootGraph.remove(oldNode);
    },

    removeNodes: (...names) => names.forEach((name) => app.rootGraph.remove(findNode(name))),

    getNodeNames: () => Object.fromEntries(getNodes().map((node) => [node.id, getNodeName(node)])),

    async getPrompt() {
      const names = this.getNodeNames();
      const resolveLink = (value) => (Array.isArray(value) ? [names[value[0]], value[1]] : value);
      const entries = Object.entries((await app.graphToPrompt()).output).map(([id, node]) => {
        const inputs = Object.entries(node.inputs).map(([key, value]) => [key, resolveLink(value)]);
        return [names[id], { class_type: node.class_type, inputs: Object.fromEntries(inputs) }];
      });
      return Object.fromEntries(entries);
    },

    getLayout() {
      return {
        nodes: getNodes().map((node) => ({
          name: getNodeName(node),
          box: measureBox(node),
          isKnown: node.type in LiteGraph.registered_node_types,
        })),
        groups: app.rootGraph.groups.map((group) => [...group.pos, ...group.size]),
      };
    },

    /** The Note's text in the window: its box, its font size in pixels and its clipped height. */
    measureNote() {
      const text = findWidget("Note", "text").value;
      const area = [...document.querySelectorAll("textarea")].find(
        (candidate) => candidate.value === text && candidate.checkVisibility(),
      );
      if (!area) return null;
      const { left, top, right, bottom, width } = area.getBoundingClientRect();
      const isOnTop = ([x, y]) => document.elementFromPoint(x, y) === area;
      const corners = [[left + 8, top + 8], [right - 8, bottom - 8]];
      return {
        isUncovered: corners.every(isOnTop),
        fontSize: (parseFloat(getComputedStyle(area).fontSize) * width) / area.offsetWidth,
        clippedHeight: area.scrollHeight - area.clientHeight,
      };
    },

    /** Shows these lines on every node of the pack, as if each had sent them. */
    async showLines(packName, lines) {
      const { displayLines } = await import(`/extensions/${packName}/message_widget.js`);
      for (const node of getNodes()) if (node.type.startsWith("GSVTON_")) displayLines(node, lines);
    },

    /** A widget is mounted, measured, arranged and positioned in successive frames. */
    async waitForLayout() {
      for (let frame = 0; frame < 4; frame++) await new Promise(requestFrame);
    },

    /** Fits the viewport to the nodes in `names`, or to all nodes if it is empty. */
    zoomToNodes(...names) {
      const boxes = (names.length ? names.map(findNode) : getNodes()).map(measureBox);
      const getRange = (axis) => [
        Math.min(...boxes.map((box) => box[axis])) - 60,
        Math.max(...boxes.map((box) => box[axis] + box[axis + 2])) + 30,
      ];
      const [[left, right], [top, bottom]] = [getRange(0), getRange(1)];
      const { ds } = app.canvas;
      ds.scale = Math.min((innerWidth - 80) / (right - left), (innerHeight - 140) / (bottom - top));
      ds.offset = [70 / ds.scale - left, 100 / ds.scale - top];
      app.canvas.setDirty(true, true);
    },

    /** Returns the client coordinates of the node's button widget, in the classic renderer. */
    getButtonPosition(name) {
      const { pos, size, widgets } = findNode(name);
      const { y } = widgets.find((widget) => widget.type === "button");
      return app.canvasPosToClientPos([pos[0] + size[0] / 2, pos[1] + y + 10]);
    },

    getFirstWidgetValue: (name) => findNode(name).widgets[0].value,
  };
})();
