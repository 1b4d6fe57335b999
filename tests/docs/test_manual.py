"""The manual is true: its examples run, its outputs and messages are real, and its links lead on.

`pages.py` says how a page is followed, and which parts of an output may vary.
"""

import ast
import dataclasses
import difflib
import re
import shlex
import tomllib
import typing
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

import bigsub
from tests.docs.pages import FENCE, INSTALLING, ROOT, difference, follow, read_blocks
from tests.support.data import photo_folders

README, DOCS = ROOT / "README.md", ROOT / "docs"
WALK_THROUGHS = ["laptop.md", "batch-job.md", "nightly.md"]
#: The other pages show only forms of commands, or need Slurm, Kubernetes, systemd or hours.
PAGES_WITH_OUTPUT = ["comparing.md", "data.md", "json.md", "python.md", "recognition.md"]


def check_page(page, tmp_path, **given):
    """`given` are the folders that the page tells its reader to bring."""
    folder, logs = tmp_path / "faces", tmp_path / "logs"
    folder.mkdir()
    logs.mkdir()
    for name, target in given.items():
        (folder / name).symlink_to(target)
    differences = [
        difference(block.shown.code, printed, f"{page.name}:{block.shown.line}")
        for block, printed in follow(page, folder, logs)
        if block.shown
    ]
    assert differences, "The page shows no output."
    if any(differences):
        pytest.fail("\n\n".join(filter(None, differences)), pytrace=False)


def given_photos(real, scratch):
    train, test = photo_folders(real, scratch)
    new = test / "Bill_Clinton/Bill_Clinton_0008.jpg"
    return {"photos": train, "more": test, "new.jpg": new, "orl": real / "orl"}


@pytest.mark.parametrize("page", [README, DOCS / "photos.md"], ids=["readme", "photos"])
def test_a_page_of_real_faces_can_be_followed(page, tmp_path, real, yunet):
    check_page(page, tmp_path, **given_photos(real, tmp_path))


@pytest.mark.parametrize("name", WALK_THROUGHS + PAGES_WITH_OUTPUT)
def test_a_page_can_be_followed(name, tmp_path):
    check_page(DOCS / name, tmp_path, cluster=ROOT / "cluster")


def test_every_page_that_shows_output_is_followed():
    showing = {p.name for p in DOCS.glob("*.md") if "```text" in p.read_text("utf-8")}
    assert showing == {*WALK_THROUGHS, *PAGES_WITH_OUTPUT, "photos.md"}


def test_the_install_lines_name_extras_and_make_targets_that_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    code = "".join(b.code for page in [README, *DOCS.glob("*.md")] for b in read_blocks(page))
    lines = "\n".join(INSTALLING.findall(code))
    assert set(re.findall(r"(?:^|`)make ([\w-]+)", lines, re.MULTILINE)) <= set(targets)
    assert set(re.findall(r'pip install "?(.)', lines)) == {"."}
    extras = ",".join(re.findall(r"\.\[(.*?)\]", lines)).split(",")
    assert set(extras) <= project["optional-dependencies"].keys()


@pytest.mark.parametrize(
    ("printed", "differs"),
    [
        ("Read 1,200 images in 12.5 s: 83.8%, at most 1776.", False),
        ("Read 1,201 images in 0.1 s: 83.7%, at most 1775.", True),
        ("Read 1,200 images in 0.1 s: 85.0%, at most 1775.", True),
        ("Read 1,200 faces in 0.1 s: 83.7%, at most 1775.", True),
        ("Read 1,200 images in 0.1 s: 83.7%, at most 1775.\nNote: more.", True),
        ("", True),
    ],
)
def test_only_times_and_rounding_may_differ(printed, differs):
    shown = "Read 1,200 images in 0.1 s: 83.7%, at most 1775."
    assert bool(difference(shown, printed)) == differs


def first_cells(name):
    """For each section of a page, the code spans in the first column of its table."""
    sections = re.split(r"^## ", (DOCS / name).read_text("utf-8"), flags=re.MULTILINE)[1:]
    return {
        section.splitlines()[0]: re.findall(
            r"`(.*?)`", " ".join(re.findall(r"^\| (.*?) \|", section, re.MULTILINE))
        )
        for section in sections
    }


def dataclasses_in(hint):
    if dataclasses.is_dataclass(hint):
        return [hint]
    return [kind for part in typing.get_args(hint) for kind in dataclasses_in(part)]


def results_of(command):
    function = getattr(bigsub, command)
    hint = function.__annotations__["return"]
    return dataclasses_in(eval(hint, function.__globals__) if isinstance(hint, str) else hint)


def field_names(kind):
    """With nested ones as `a.b`. A nested result of `fit` has a section of its own."""
    hints = typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        yield field.name
        for inner in set(dataclasses_in(hints[field.name])) - set(results_of("fit")):
            yield from (f"{field.name}.{name}" for name in field_names(inner))


def test_the_json_page_lists_exactly_the_fields_of_every_command(cli):
    commands = re.findall(r"^  (\w+) ", cli("--help").out.split("Commands:")[1], re.MULTILINE)
    listed = {}
    for heading, names in first_cells("json.md").items():
        for form in heading.split(", "):
            listed.setdefault(form.split()[0], []).append(sorted(names))
    real = {name: sorted(sorted(field_names(k)) for k in results_of(name)) for name in commands}
    assert {name: sorted(forms) for name, forms in listed.items()} == real


def test_the_json_page_names_the_keys_of_summaries_and_histories(cli):
    np.save("x.npy", np.random.default_rng(0).normal(size=(12, 4, 3)))
    np.save("y.npy", np.arange(12) % 3)
    cli("ingest", "x.npy", "store", "--labels", "y.npy")
    Path("job.toml").write_text('store = "store"\nmodel = "model"\n[fit]\nk = 2')
    cli("run", "job.toml")
    keys = {key for path in ("store", "model") for key in cli.json("info", path)["history"][0]}
    for method in ("pca", "kpca", "fisher", "icdca"):
        summary = cli.json("fit", "store", method, "--method", method, "-k", 2)["summary"]
        keys |= {*summary, *summary.get("error_bound", ())}
    assert keys - set(re.findall(r"`(\w+)`", (DOCS / "json.md").read_text("utf-8"))) == set()


#: One for each message of errors.md, in its order, up to those about clusters.
MISTAKES = """
ingest sizes new
ingest broken new
ingest photos new --detect
ingest gaps.npy new
ingest photos faces --detector other.onnx
ingest ambiguous new
ingest two.npz new
ingest holes.zarr new
fit photos new
evaluate store model
fit store model -k 3
fit one-person model
fit store new --memory 1MB
fit unlabelled.npy new --method fisher
evaluate model one-person
export model two.npz
verify damaged
run misspelt.toml
run untested.toml
run strict.toml
"""


def prepare_mistakes():
    images = np.random.default_rng(0).integers(1, 256, (6, 8, 8), np.uint8)

    def save(path, image):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)

    for number, image in enumerate(images):
        save(f"photos/s{number % 2}/{number}.png", image)
        save(f"sizes/s1/{number}.png", image[number:])
        save(f"ambiguous/s{number % 3}/{('dark', 'lit')[number % 2]}/1.png", image)
    save("broken/s1/1.png", images[0])
    Path("broken/s1/2.png").write_bytes(Path("broken/s1/1.png").read_bytes()[:60])
    np.savez("two.npz", a=images, b=images)
    np.save("unlabelled.npy", images)
    np.save("gaps.npy", np.where(np.eye(8), np.nan, images))
    zarr.create_array("holes.zarr", shape=(8, 8, 8), chunks=(2, 8, 8), dtype="u1")[:6] = images
    for source, store in [("photos", "store"), ("photos", "damaged"), ("photos", "test")]:
        bigsub.ingest(source, store)
    bigsub.ingest("photos/s1", "one-person")
    bigsub.fit("store", "model", n_components=2)
    chunk = next(p for p in Path("damaged").glob("parts/*/images/c/**/*") if p.is_file())
    chunk.write_bytes(chunk.read_bytes()[::-1])
    job = 'store = "store"\nmodel = "nightly"\n'
    Path("misspelt.toml").write_text(job + "keep_version = 1")
    Path("untested.toml").write_text(job + "[gate]\nmin_accuracy = 1.0")
    Path("strict.toml").write_text(job + 'test = "test"\n[gate]\nmin_accuracy = 1.0')


def check_quoted(pairs):
    """Each pair is a quote, with … for any text, and the message that must contain it."""
    wrong = [
        f"- errors.md: {quote}\n+ {message.strip()}"
        for quote, message in pairs
        if not re.search(".*".join(map(re.escape, quote.split("…"))), message)
    ]
    if wrong:
        pytest.fail("\n\n".join(wrong), pytrace=False)


def test_the_quoted_errors_occur(cli, real, yunet):
    prepare_mistakes()
    bigsub.ingest(real / "orl/s1", "faces", bigsub.Reading(detect=True))
    Path("other.onnx").write_bytes(b"other")
    outcomes = [cli.attempt(*shlex.split(line)) for line in MISTAKES.strip().splitlines()]
    assert all(outcome.status in (1, 3) for outcome in outcomes)
    quotes = [
        q for part, some in first_cells("errors.md").items() if part != "Clusters" for q in some
    ]
    assert len(quotes) == len(outcomes), "Each quoted message needs a line in MISTAKES."
    check_quoted(zip(quotes, (o.out + o.err for o in outcomes), strict=True))


def test_the_quoted_cluster_errors_are_in_the_source():
    """They take a failing cluster each, and tests/cluster causes such failures."""

    def text(node):
        return node.value if isinstance(node, ast.Constant) else "…"

    messages = [
        "".join(map(text, node.values if isinstance(node, ast.JoinedStr) else [node]))
        for file in Path(bigsub.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)
    ]

    def nearest(quote):
        matcher = difflib.SequenceMatcher(b=quote)
        return max(messages, key=lambda m: matcher.set_seq1(m) or matcher.find_longest_match().size)

    check_quoted((quote, nearest(quote)) for quote in first_cells("errors.md")["Clusters"])


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_and_anchors_resolve():
    broken = []
    for page in [README, ROOT / "CHANGELOG.md", *DOCS.glob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_readme_links_to_every_page():
    assert [p.name for p in DOCS.glob("*.md") if f"(docs/{p.name})" not in prose(README)] == []
