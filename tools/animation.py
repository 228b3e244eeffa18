"""Write docs/pole.gif: one cart-pole episode before learning and one after, on seed 0."""

import math
from pathlib import Path

from matplotlib.animation import PillowWriter

from hw_lib import cartpole, hw09
from hw_lib.cartpole import TRACK
from hw_lib.display.style import BLUE, GREY, INK, panels

STEPS_PER_FRAME = 4
STEP_COUNT = 400
TAU = cartpole.Task.tau

run = hw09.run(hw09.Settings(update="rprop", shared_noise=True))
episodes = {
    "Before learning": cartpole.trajectory(run.thetas[0]),
    "After learning with Rprop": cartpole.trajectory(run.thetas[-1]),
}
figure, axes = panels(height=1.1)
writer = PillowWriter(fps=round(1 / (STEPS_PER_FRAME * TAU)))
with writer.saving(figure, Path(__file__).parents[1] / "docs/pole.gif", dpi=110):
    for step in range(0, STEP_COUNT, STEPS_PER_FRAME):
        for ax, (title, states) in zip(axes, episodes.items(), strict=True):
            index = min(step, len(states) - 1)
            p, _, phi, _ = states[index]
            ax.clear()
            ax.plot([-TRACK, -TRACK, TRACK, TRACK], [0.1, -0.2, -0.2, 0.1], color=GREY)
            ax.bar(p, 0.18, 0.5, -0.18, color=INK)
            ax.plot([p, p + math.sin(phi)], [0, math.cos(phi)], color=BLUE, linewidth=3)
            ax.set(xlim=(-TRACK - 0.3, TRACK + 0.3), ylim=(-0.25, 1.1), aspect="equal")
            ax.set_title(f"{title}: {'failed at ' * (index < step)}{TAU * index:.1f} s")
            ax.set_axis_off()
        writer.grab_frame()
