"""Follows the pages of docs/guide as a new user would, and writes what it sees into them.

The program, its tools and the tests are real. The model's replies and their prices are the script in story.py. Needs
Python 3.11, git, tmux and npm.

    cargo build && python3 scripts/picture/guide.py [PAGE...]

In a `console` block, each line after `$ ` is run, and the rest is replaced by its output. If the block comes after
`<!-- screen: TEXT -->`, its one command runs in a terminal until TEXT appears. A block that names a file, after its
language or in a comment on its first line, is saved as that file. Other blocks are not run.
"""

import re
import sys
from pathlib import Path

from stage import ROOT, Stage
from story import reply

BLOCK = re.compile(
    r"^(?:<!-- screen: (?P<awaited>[^\n]+) -->\n)?```(?P<info>[^\n]+)\n(?P<body>.*?)^```$", re.MULTILINE | re.DOTALL
)
FILE_NAME = re.compile(r"\w+ (\S+)\n|\w+\n(?://|#) (\S+\.\w+)\n")


def transcript(stage: Stage, command: str, awaited: str) -> str:
    """The screen from the first prompt on, without the input box and the status line."""
    stage.open_terminal(command, columns=96, rows=60)
    stage.wait_for(awaited)
    screen = stage.screen()
    stage.close_terminal()
    screen = screen[screen.index("\n❯ ") + 1 :].rstrip().rpartition("\n")[0]
    screen = re.sub(r"╭─+╮\n.*", "", screen, flags=re.DOTALL)
    return re.sub(r"\n{3,}", "\n\n", screen).rstrip() + "\n"


def run_commands(stage: Stage, body: str, awaited: str | None) -> str:
    session = ""
    for command in re.findall(r"^\$ (.+)$", body, re.MULTILINE):
        output = transcript(stage, command, awaited) if awaited else stage.shell(command)
        session += f"$ {command}\n{output}"
    return session.replace(str(stage.home), "~")


def follow(stage: Stage, block: re.Match[str]) -> str:
    """Does what a block says, and returns its new text."""
    if block["info"] == "console":
        opening = block.string[block.start() : block.start("body")]
        return f"{opening}{run_commands(stage, block['body'], block['awaited'])}```"
    if name := FILE_NAME.match(f"{block['info']}\n{block['body']}"):
        file = stage.cwd() / (name[1] or name[2])
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(block["body"])
    return block[0]


def refresh(page: Path) -> None:
    with Stage(reply) as stage:
        page.write_text(BLOCK.sub(lambda block: follow(stage, block), page.read_text()))
    print(page)


if __name__ == "__main__":
    named = [Path(argument) for argument in sys.argv[1:]]
    for path in named or sorted((ROOT / "docs/guide").glob("*.md")):
        refresh(path)
