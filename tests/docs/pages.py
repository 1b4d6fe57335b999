"""Read a page of the manual, and follow it from top to bottom as a reader would.

The language of a fenced block says what is done with it. Any other language is an error.

    sh        runs in bash, in one shell for the whole page, and must succeed
    python    runs in a new Python process, in the shell's folder, and must succeed
    toml      is saved under the name that its first line gives, as in `# job.toml`
    csv       is an example of a file's format, and must have rows of equal length
    crontab   has its command run, with the page's two example paths replaced
    text      is the output of the block before it: standard output and standard error together

The output must be the same, word for word, except for what varies from run to run:

- Progress lines are dropped. In a terminal they are a bar that disappears.
- Seconds, timestamps and sizes in bytes may be anything.
- The folder in which the page is followed is shown as /home/you/faces.
- A floating-point figure may be off by 1%, or by one in its last digit. It is told from a count by
  its decimal point, or by four digits in a row: counts are printed like 1,200, and must be equal.
"""

import difflib
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHOWN_FOLDER = "/home/you/faces"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PROGRESS = re.compile(r"[\w -]+: [\d,]+ of [\d,]+, [\d,]+ a second, .* left")
ANYTHING = r"\d{4}-\d\d-\d\dT[\d:+Z]+|[\d.]+ (?:s|bytes|[kMG]?B)\b"
VARYING = re.compile(rf"({ANYTHING})|(\d+\.\d+|\d{{4,}})")
#: These install bigsub and run this very suite, so a test of their own checks what they name.
INSTALLING = re.compile(r"^(?:pip install|make) .*$", re.MULTILINE)


@dataclass
class Block:
    line: int
    language: str
    code: str
    #: The `text` block after it, if there is one.
    shown: "Block | None" = None


def read_blocks(page: Path) -> list[Block]:
    text, blocks = page.read_text("utf-8"), []
    fences = list(FENCE.finditer(text))
    assert 2 * len(fences) == text.count("```"), f"{page.name} has an indented or unclosed fence"
    for fence in fences:
        block = Block(text.count("\n", 0, fence.start()) + 1, *fence.groups())
        if block.language == "text":
            assert blocks and not blocks[-1].shown, f"{page.name}:{block.line} is no block's output"
            blocks[-1].shown = block
        else:
            blocks.append(block)
    return blocks


def as_shell(block: Block) -> str:
    match block.language:
        case "sh":
            return INSTALLING.sub(":", block.code)
        case "python":
            return f"python -c {shlex.quote(block.code)}"
        case "toml":
            name = block.code.splitlines()[0].removeprefix("# ")
            return f"printf %s {shlex.quote(block.code)} > {shlex.quote(name)}"
        case "csv":
            assert len({line.count(",") for line in block.code.splitlines()}) == 1
            return ":"
        case "crontab":
            command = block.code.split(maxsplit=5)[5]
            command = command.replace("/opt/bigsub/bin/", "").replace(SHOWN_FOLDER, ".")
            return f"sh -c {shlex.quote(command)}"
    raise AssertionError(f"Line {block.line}: a block in {block.language!r} cannot be followed.")


def follow(page: Path, folder: Path, logs: Path) -> list[tuple[Block, str]]:
    """Run the page's blocks in `folder`, and return each with what it printed."""
    blocks = read_blocks(page)
    files = [logs / f"line-{block.line}.txt" for block in blocks]
    script = "set -euo pipefail\n" + "".join(
        f"{{\n{as_shell(block)}\n}} > {shlex.quote(str(file))} 2>&1\n"
        for block, file in zip(blocks, files, strict=True)
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = subprocess.Popen(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "TMPDIR": str(logs), "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(timeout=300)
    finally:
        # The shell leads a process group of its own, which holds all that the page has started.
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
    printed = [_as_shown(file.read_text("utf-8"), folder) for file in files if file.exists()]
    assert printed, f"{page.name} has no block that bash can run"
    assert shell.returncode == 0, (
        f"{page.name}:{blocks[len(printed) - 1].line} ended with status {shell.returncode}:\n"
        f"{printed[-1]}"
    )
    return list(zip(blocks, printed, strict=True))


def _as_shown(output: str, folder: Path) -> str:
    lines = output.replace(str(folder.resolve()), SHOWN_FOLDER).splitlines()
    return "".join(f"{line.rstrip()}\n" for line in lines if not PROGRESS.fullmatch(line))


def difference(shown: str, printed: str, where: str = "shown") -> str:
    """A unified diff of the lines that differ by more than may vary. Empty if there are none."""
    wanted = shown.splitlines()
    got = [
        next((other for other in [*wanted[at : at + 1], *wanted] if _alike(other, line)), line)
        for at, line in enumerate(printed.splitlines())
    ]
    return "\n".join(difflib.unified_diff(wanted, got, where, "printed", lineterm=""))


def _alike(shown: str, printed: str) -> bool:
    if VARYING.sub("#", shown) != VARYING.sub("#", printed):
        return False
    for (_, a), (_, b) in zip(VARYING.findall(shown), VARYING.findall(printed), strict=True):
        last_digit = 10.0 ** -len(a.partition(".")[2])
        if abs(float(a or 0) - float(b or 0)) > max(0.01 * float(a or 0), 1.01 * last_digit):
            return False
    return True
