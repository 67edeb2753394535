"""Paints a screen, as `tmux capture-pane -e` prints it."""

import re
import unicodedata
from collections.abc import Iterator

from PIL import Image, ImageDraw, ImageFont

Colour = str | tuple[int, ...]
Point = tuple[int, int]

SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 25, 15, 31, 28
BASIC = ["#000000", "#cd3131", "#0dbc79", "#b58900", "#2472c8", "#bc3fbc", "#11a8cd", "#e5e5e5"]
FACES = {(False, False): "", (True, False): "-Bold", (False, True): "-Oblique", (True, True): "-BoldOblique"}
FONTS = {style: ImageFont.truetype(f"DejaVuSansMono{face}.ttf", SIZE) for style, face in FACES.items()}
SYMBOLS = ImageFont.truetype("DejaVuSans.ttf", SIZE)
# Box characters are drawn, so that they join: each arm reaches from the cell's centre to an edge.
ARMS = {"─": "lr", "│": "ud", "├": "udr", "└": "ur", "┬": "lrd"}
# A corner is a quarter circle, given by the side of its centre and its first angle.
CORNERS = {"╭": (1, 1, 180), "╮": (-1, 1, 270), "╯": (-1, -1, 0), "╰": (1, -1, 90)}
SWITCHED_OFF = {22: {1, 2}, 23: {3}, 24: {4}, 27: {7}, 29: {9}}


def indexed(number: int) -> Colour:
    if number < 16:
        return BASIC[number % 8]
    if number >= 232:
        return (8 + 10 * (number - 232),) * 3
    levels = ((number - 16) // 36, (number - 16) // 6 % 6, (number - 16) % 6)
    return tuple(level and 55 + 40 * level for level in levels)


def cells(screen: str) -> Iterator[tuple[int, int, str, dict[int, Colour], set[int]]]:
    """Each character's column, row, text, colours by SGR code (38 and 48) and attributes."""
    colours: dict[int, Colour] = {}
    attributes: set[int] = set()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for parameters, character in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            codes = [] if character else [int(code or 0) for code in parameters.split(";")]
            while codes:
                code = codes.pop(0)
                if code == 0:
                    colours, attributes = {}, set()
                elif code in (38, 48):
                    colours[code], codes = indexed(codes[1]), codes[2:]
                elif code in (39, 49):
                    colours.pop(code - 1, None)
                else:
                    attributes = attributes - SWITCHED_OFF.get(code, set()) | {code}
            if character:
                yield column, row, character, colours, attributes
                column += 1 + (unicodedata.east_asian_width(character) in "WF")


def stroke(draw: ImageDraw.ImageDraw, start: Point, end: Point, colour: Colour) -> None:
    draw.line([min(start, end), max(start, end)], colour, 2)


def paint(screen: str, columns: int, ink: Colour = "#d8dae5", ground: Colour = "#16161e") -> Image.Image:
    size = (columns * CELL_WIDTH + 2 * MARGIN, len(screen.splitlines()) * CELL_HEIGHT + 2 * MARGIN)
    image = Image.new("RGB", size, ground)
    draw, letters = ImageDraw.Draw(image), []
    for column, row, character, colours, attributes in cells(screen):
        x, y = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
        front, back = colours.get(38, "#808080" if 2 in attributes else ink), colours.get(48, ground)
        if 7 in attributes:
            front, back = back, front
        draw.rectangle((x, y, x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1), back)
        letters.append((x + CELL_WIDTH // 2, y + CELL_HEIGHT // 2, character, front, attributes))
    for x, y, character, colour, attributes in letters:
        reach = {"l": (-8, 0), "r": (8, 0), "u": (0, -16), "d": (0, 16)}
        for right, down in (reach[arm] for arm in ARMS.get(character, "")):
            stroke(draw, (x, y), (x + right, y + down), colour)
        if character in CORNERS:
            right, down, angle = CORNERS[character]
            draw.arc(
                (x + 8 * right - 8, y + 8 * down - 8, x + 8 * right + 9, y + 8 * down + 9), angle, angle + 90, colour, 2
            )
            stroke(draw, (x, y + 8 * down), (x, y + 16 * down), colour)
        elif character not in ARMS:
            is_symbol = "⠀" <= character <= "⣿"
            font = SYMBOLS if is_symbol else FONTS[1 in attributes, 3 in attributes and character.isascii()]
            draw.text((x, y), character, colour, font, anchor="mm")
    return image
