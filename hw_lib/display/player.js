// Plays an animation from animations.py: an SVG scene, and a pose for each moving element at each step.
const STEPS_PER_SECOND = 50; // real time for the cart-pole
const POSE_BYTES = 12; // x, y and the angle, each a little-endian float32

function createPlayer(el) {
  el.innerHTML = `<figure></figure>
    <div><button></button><input type="range" step="1" aria-label="step"><output></output></div>`;
  const [figure, button, seekBar, stepLabel] = el.querySelectorAll("figure, button, input, output");
  let animation;
  let lastStep;
  let frameRequest = null;

  function showStep(step) {
    for (const [name, poses] of Object.entries(animation.poses)) {
      const offset = Math.min(step * POSE_BYTES, poses.byteLength - POSE_BYTES);
      const [x, y, angle] = [0, 4, 8].map((field) => poses.getFloat32(offset + field, true));
      figure.querySelector(`.${name}`).setAttribute("transform", `translate(${x} ${y}) rotate(${angle})`);
    }
    seekBar.value = step;
    stepLabel.textContent = step < lastStep ? `step ${step}` : `step ${step}: ${animation.end_text}`;
  }

  function pause() {
    cancelAnimationFrame(frameRequest);
    frameRequest = null;
    button.textContent = "Play";
  }

  function play() {
    const firstStep = seekBar.valueAsNumber % lastStep; // restarts from the last step
    const startTime = performance.now();
    function renderFrame() {
      const step = firstStep + Math.floor(((performance.now() - startTime) / 1000) * STEPS_PER_SECOND);
      showStep(Math.min(step, lastStep));
      if (step < lastStep) frameRequest = requestAnimationFrame(renderFrame);
      else pause();
    }
    button.textContent = "Pause";
    renderFrame();
  }

  function load(newAnimation) {
    pause();
    animation = newAnimation;
    el.hidden = !animation.svg;
    if (!animation.svg) return;
    figure.innerHTML = animation.svg;
    const poseCounts = Object.values(animation.poses).map((poses) => poses.byteLength / POSE_BYTES);
    lastStep = Math.max(...poseCounts) - 1;
    seekBar.max = lastStep;
    showStep(0);
  }

  button.onclick = () => (frameRequest === null ? play() : pause());
  seekBar.oninput = () => {
    pause();
    showStep(seekBar.valueAsNumber);
  };
  return { load, pause };
}
