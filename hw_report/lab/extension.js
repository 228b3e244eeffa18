// A JupyterLab extension that needs no build step: the front end of __init__.py.
(() => {
  const WIDGET = "application/vnd.jupyter.widget-view+json";
  const getOutputs = (cell) => Array.from({ length: cell.outputs?.length ?? 0 }, (_, i) => cell.outputs.get(i));
  const getExplorerOutputs = (model) =>
    [...model.cells].flatMap(getOutputs).filter((output) => output.metadata.hw_report?.role === "explorer");

  // The saved file is the same either way, so the dirty flag is preserved.
  function setOutputData(model, output, data) {
    const dirty = model.dirty;
    output.setData({ data });
    model.dirty = dirty;
  }

  // After a page reload, restore the widget view of each explorer whose comm is still open.
  async function showControls({ model, sessionContext }) {
    await sessionContext.ready;
    const reply = await sessionContext.session?.kernel?.requestCommInfo({ target_name: "jupyter.widget" });
    for (const output of getExplorerOutputs(model)) {
      const widget = output.metadata.hw_report.widget;
      const isOpen = reply?.content.comms?.[widget?.model_id];
      if (isOpen) setOutputData(model, output, { ...output.data, [WIDGET]: widget });
    }
  }

  // Remove the widget views, which do not work without their kernel.
  function showImages(model) {
    for (const output of getExplorerOutputs(model)) {
      const { [WIDGET]: widget, ...imageData } = output.data;
      if (widget) setOutputData(model, output, imageData);
    }
  }

  function connectPanel(panel) {
    const { model, sessionContext } = panel.context;
    panel.context.ready.then(() => {
      const isSheet = [...model.cells].some((cell) => cell.sharedModel.getSource().includes("hw_lib"));
      panel.toggleClass("hw-sheet", isSheet);
      if (isSheet) showControls(panel.context);
    });
    sessionContext.statusChanged.connect((_, status) => {
      if (["restarting", "autorestarting", "dead"].includes(status)) showImages(model);
    });
    sessionContext.kernelChanged.connect((_, { oldValue }) => {
      if (oldValue) showImages(model);
    });
  }

  function activate(app) {
    app.docRegistry.addWidgetExtension("Notebook", { createNew: connectPanel });
    // In a narrow viewport, equations and listings are scaled down, not clipped.
    document.head.insertAdjacentHTML("beforeend", `<style>
      .hw-sheet mjx-container[display] { min-width: 0 !important; overflow: auto hidden; padding: 2px 0; }
      .hw-sheet .jp-RenderedHTMLCommon pre { word-break: normal; overflow-wrap: anywhere; }
      .hw-sheet a:is([id], [data-jupyter-id]) { scroll-margin-top: 50vh; } /* a link shows the figure too */
      .hw-sheet a[href^="#fig-"]:empty::before { content: "Figure"; } /* until hw-report fills it in */
      .hw-sheet a[href^="#tab-"]:empty::before { content: "Table"; }
      .hw-sheet a[href^="#eq-"]:empty::before { content: "Equation"; }
      @media (max-width: 1200px) {
        .hw-sheet mjx-container[display] { zoom: 0.65; }
        .hw-sheet .jp-RenderedMarkdown pre { zoom: 0.8; margin-inline: 0; }
      }</style>`);
  }

  const plugin = { id: "hw-lib:notebooks", autoStart: true, activate };
  // The module federation interface by which JupyterLab loads a prebuilt extension.
  (window._JUPYTERLAB ??= {})["hw-lib"] = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
})();
