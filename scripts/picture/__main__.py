"""Makes docs/images/gate.gif from a real run of consort in tmux, on examples/shop.

The program, its tools, the tests and the screen are real. The model's replies and their prices are the script in
story.py. Each scene plays for a fixed time, however long it took. Needs Python 3.11, git, tmux, Pillow and the DejaVu
fonts.

    cargo build && python3 scripts/picture
"""

import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from paint import paint
from PIL import Image
from stage import PATIENCE, ROOT, Stage
from story import PARALLEL_JOB, reply

COLUMNS, ROWS = 104, 38
FRAME_SECONDS = 0.2
SCENE_SECONDS = 4
LAST_FRAME_SECONDS = 6
# Each caption is shown from the moment that the screen has its cue.
CAPTIONS = [
    ("", "Three changes, each by a worker in its own copy"),
    ("✓ Task Item count", "The first passes the tests, and is merged"),
    ("merge returned", "The second breaks a test, and is refused"),
    ("merge held", "The third passes by deleting a test, and is held"),
    ("turn is incomplete", "One merged, one refused, one held"),
]


@dataclass
class Frame:
    screen: str
    caption: str


def film(stage: Stage) -> list[Frame]:
    frames: list[Frame] = []
    untyped = PARALLEL_JOB.split()
    deadline = time.monotonic() + PATIENCE
    for (_, caption), (cue, _) in pairwise(CAPTIONS):
        while cue not in stage.screen():
            if time.monotonic() > deadline:
                sys.exit(f"Never saw {cue!r} on:\n{stage.screen()}")
            frames.append(Frame(stage.screen(colours=True), caption))
            if untyped:
                word = untyped.pop(0)
                stage.press(word, "Space" if untyped else "Enter")
            time.sleep(FRAME_SECONDS)
    stage.wait_for("tokens")
    frames.append(Frame(stage.screen(colours=True), CAPTIONS[-1][1]))
    return frames


def captioned(frame: Frame) -> str:
    """The screen, under a bar with the caption."""
    return f"\x1b[1;38;5;16;48;5;222m{frame.caption:^{COLUMNS}}\x1b[0m\n\n{frame.screen}"


def save(frames: list[Frame]) -> None:
    images = [paint(captioned(frame), COLUMNS) for frame in frames]
    # With one palette for all frames, the file holds only what changes between them.
    samples = images[::10] + images[-1:]
    strip = Image.new("RGB", (images[0].width, images[0].height * len(samples)))
    for index, sample in enumerate(samples):
        strip.paste(sample, (0, index * sample.height))
    palette = strip.quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    frames_in_scene = Counter(frame.caption for frame in frames)
    seconds = [SCENE_SECONDS / frames_in_scene[frame.caption] for frame in frames[:-1]]
    seconds.append(LAST_FRAME_SECONDS)
    picture = ROOT / "docs/images/gate.gif"
    first.save(picture, save_all=True, append_images=rest, duration=[1000 * each for each in seconds], loop=0)
    print(f"{picture}: {sum(seconds):.0f} s, {picture.stat().st_size // 1000} kB")


def main() -> None:
    with Stage(reply) as stage:
        stage.shell("cp -r examples/shop ~/shop && cd ~/shop && git init -q && git add . && git commit -qm Start")
        stage.open_terminal("consort --mode coordinator", COLUMNS, ROWS)
        frames = film(stage)
    save(frames)


if __name__ == "__main__":
    main()
