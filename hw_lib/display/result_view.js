// The front end of result_view.py, which prepends player.js to this file.

// Mark the result as outdated while an input differs from the state that the kernel last handled.
// The browser has to detect this, because a busy kernel handles no message from a control.
async function watchInputs(model, el) {
  const inputs = await Promise.all(model.get("input_states").map(({ id }) => model.widget_manager.get_model(id)));
  function compareInputs() {
    const isOutdated = model.get("input_states").some(({ key, value }, i) => inputs[i].get(key) !== value);
    el.classList.toggle("hw-outdated", isOutdated);
  }
  for (const input of inputs) input.on("change", compareInputs);
  model.on("change:input_states", compareInputs);
  compareInputs();
}

// Request prefetching when the explorer becomes visible, shows a new image, or another control is targeted.
function watchPrefetchTriggers(model, el, image) {
  let isVisible = false;
  let controlIndex = -1;
  function requestPrefetch() {
    if (isVisible && model.get("status") === "done") model.send({ control_index: controlIndex });
  }
  function targetControl({ currentTarget: grid, target }) {
    const index = [...grid.children].findIndex((control) => control.contains(target));
    if (index === -1 || index === controlIndex) return;
    controlIndex = index;
    requestPrefetch();
  }
  const observer = new IntersectionObserver((entries) => {
    isVisible = entries.at(-1).isIntersecting;
    const grid = el.closest(".hw-explorer")?.querySelector(".widget-gridbox");
    for (const type of ["pointerover", "focusin"]) grid?.addEventListener(type, targetControl);
    requestPrefetch();
  });
  observer.observe(el);
  image.onload = () => requestAnimationFrame(() => setTimeout(requestPrefetch)); // after the paint
  return observer;
}

function render({ model, el }) {
  el.classList.add("hw-result");
  el.innerHTML = `<img alt="Two plots of the run" decoding="sync"><p></p>
    <section class="hw-player"></section><pre title="Click, copy, and paste into a cell"></pre>`;
  const [image, summary, playerElement, code] = el.children;
  const player = createPlayer(playerElement);

  function bindTrait(name, applyValue) {
    model.on(`change:${name}`, () => applyValue(model.get(name)));
    applyValue(model.get(name));
  }

  bindTrait("image_url", (url) => (image.src = url));
  bindTrait("summary", (text) => (summary.textContent = text));
  bindTrait("code", (text) => (code.textContent = text));
  bindTrait("status", (status) => (el.dataset.status = status));
  bindTrait("animation", player.load);
  model.on("change:status", player.pause);
  model.on("msg:custom", () => player.load(model.get("animation"))); // the only message is "rewind"
  watchInputs(model, el);
  const observer = watchPrefetchTriggers(model, el, image);
  return () => {
    player.pause();
    observer.disconnect();
  };
}

export default { render };
