"""Episodes as animations for `player.js`: an SVG scene of 600 × 130 pixels, and its elements' poses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hw_lib import cartpole, mountain_car
from hw_lib.checks import Array
from hw_lib.display.style import BLUE, GREY, INK, YELLOW

type Animation = dict[str, Any]

# In pixels
TRACK_CENTER, CART_TOP, MAX_POLE_LENGTH = 300, 111, 90
HILL_X, HILL_Y = 390, 77  # of the position 0
HILL_WIDTH, HILL_HEIGHT = 300, 48  # of one unit of the position, and of sin 3x
CAR_PATH = "M-14 -4 v-7 h6 l3 -6 h10 l3 6 h6 v7 h-2 a4 4 0 0 1 -8 0 h-8 a4 4 0 0 1 -8 0 z"


def animate_cartpole(states: Array, task: cartpole.Task, title: str) -> Animation:
    """Animate `states` (steps + 1, 4) to scale, so that a longer pole makes the track look shorter."""
    pole_length = 2 * task.half_length
    scale = MAX_POLE_LENGTH / max(pole_length, 1)  # pixels per metre
    half_track = scale * cartpole.TRACK
    track_path = f"M{TRACK_CENTER - half_track} 108 v18 h{2 * half_track} v-18"
    scene = f"""<text x="4" y="13">{title}</text>
        <path d="{track_path}" fill="none" stroke="{GREY}" stroke-width="2"/>
        <rect class="cart" x="{-scale / 4}" width="{scale / 2}" height="14" rx="2" fill="{INK}"/>
        <path class="pole" d="M0 0 v{-scale * pole_length}" stroke="{BLUE}" stroke-width="5"/>"""
    x = TRACK_CENTER + scale * states[:, 0]
    cart = _stack_poses(x, CART_TOP, 0)
    pole = _stack_poses(x, CART_TOP, np.degrees(states[:, 2]))
    return _create_animation(scene, _describe_cartpole_end(states, task), cart=cart, pole=pole)


def _describe_cartpole_end(states: Array, task: cartpole.Task) -> str:
    p, _, phi, _ = states[-1]
    if abs(p) > cartpole.TRACK:
        return "the cart left the track"
    if abs(phi) > task.max_angle:
        return f"the pole fell past {task.max_degrees:g}°"
    if len(states) <= task.max_steps:  # by a user's edit to `cartpole.is_within_limits`
        return "the episode terminated"
    return "balanced to the end"


def animate_cars(name: str, expert: Array, apprentice: Array) -> Animation:
    """Animate the states (steps + 1, 2) of the expert and of the apprentice, which is labelled `name`."""
    hill_poses = _get_hill_poses(np.linspace(mountain_car.LEFT, mountain_car.RIGHT))
    hill_points = " ".join(f"{x:.1f},{y:.1f}" for x, y, _ in hill_poses)
    flag_x, flag_y, _ = _get_hill_poses(np.array([mountain_car.GOAL]))[0]
    scene = f"""<text x="170" y="13" fill="{GREY}">■ expert</text>
        <text x="240" y="13" fill="{BLUE}">■ {name}</text><text x="170" y="29">one episode each</text>
        <polyline points="{hill_points}" fill="none" stroke="{INK}" stroke-width="1.5"/>
        <path d="M{flag_x} {flag_y} v-28 l14 5 l-14 5" fill="{YELLOW}" stroke="{INK}"/>
        <path class="expert" fill="{GREY}" d="{CAR_PATH}"/>
        <path class="apprentice" fill="{BLUE}" opacity="0.8" d="{CAR_PATH}"/>"""
    end_text = f"expert {_describe_car_end(expert)}, {name} {_describe_car_end(apprentice)}"
    return _create_animation(
        scene, end_text, expert=_get_hill_poses(expert[:, 0]), apprentice=_get_hill_poses(apprentice[:, 0])
    )


def _describe_car_end(states: Array) -> str:
    return f"takes {len(states) - 1} steps" if states[-1, 0] >= mountain_car.GOAL else "fails"


def _get_hill_poses(positions: Array) -> Array:
    """Return the poses on the hill sin 3x. SVG's y axis points down."""
    x = HILL_X + HILL_WIDTH * positions
    y = HILL_Y - HILL_HEIGHT * np.sin(3 * positions)
    slope = -3 * HILL_HEIGHT / HILL_WIDTH * np.cos(3 * positions)
    return _stack_poses(x, y, np.degrees(np.arctan(slope)))


def _stack_poses(x: ArrayLike, y: ArrayLike, degrees: ArrayLike) -> Array:
    return np.column_stack(np.broadcast_arrays(x, y, degrees))


def _create_animation(scene: str, end_text: str, **poses: Array) -> Animation:
    """`poses` has an array (steps + 1, 3) for each SVG class. They are sent as bytes, since JSON is slow."""
    buffers = {name: array.astype("<f4").tobytes() for name, array in poses.items()}
    return {"svg": f'<svg viewBox="0 0 600 130">{scene}</svg>', "poses": buffers, "end_text": end_text}
