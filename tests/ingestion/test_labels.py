from pathlib import Path

import numpy as np
import pytest

from bigsub.data.labels import Labelling
from bigsub.errors import InputError
from bigsub.ingestion.image_labels import label_in_filename, labels_of_files

NAMES = np.array(["a/1.png", "a/2.png", "b/3.png"], object)
LABELS = ["José", "007", "983993829563581248"]
CLEAN = "name,label\n" + "".join(f"{n},{label}\n" for n, label in zip(NAMES, LABELS, strict=True))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("faces/AJ_Cook_0001.pgm", "AJ_Cook"),
        ("subject01.glasses", "subject01"),
        ("subject01.glasses.gif", "subject01"),
        ("yaleB11_P00A+000E-20.pgm", "yaleB11"),
        ("yaleB11_P00_Ambient.pgm", "yaleB11"),
        ("50_Cent_0002.jpg", "50_Cent"),
        ("José (2).JPG", "José"),
        ("mary-jane-01.png", "mary-jane"),
        ("007_1.png", "007"),
    ],
)
def test_label_in_filename(name, label):
    assert label_in_filename(name) == label


def from_file(content, **options):
    Path("labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Labelling("labels.csv", **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "Who is who\n\n" + CLEAN.replace("\n", "\n,\n"),
        CLEAN.replace("name,label", "File,PERSON"),
        CLEAN.partition("\n")[2],
        CLEAN.replace("a/", "photos\\a\\").replace("b/3.png", "3"),
        "Label,Age,Image\n" + "".join(f"{b},9,{a}\n" for a, b in zip(NAMES, LABELS, strict=True)),
    ],
)
def test_a_label_file_as_people_save_it(content):
    assert labels_of_files(from_file(content), NAMES, "").tolist() == LABELS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "a/1.png,other\n", "Line 5.*earlier line"),
        (CLEAN + "b/4.png,Smith, J\n", "Line 5.*quotes"),
        ("x\ny\nz\n", "column of image names"),
        ("a/1.png,x,y\n", "`label_column`"),
        ("\n", "empty"),
    ],
)
def test_an_ambiguous_label_file_is_explained(content, message):
    with pytest.raises(InputError, match=message):
        labels_of_files(from_file(content), NAMES, "")


@pytest.mark.parametrize("top", ["", "Label\n", "My people\n\nlabel\n"])
def test_one_label_a_row(top):
    assert from_file(top + "person\n007\nAnn Lee\n").of_rows(3).tolist() == [
        "person",
        "007",
        "Ann Lee",
    ]


def test_too_few_labels_are_refused():
    with pytest.raises(InputError, match="2 labels for 3 images"):
        from_file("a\nb\n").of_rows(3)


def test_a_pattern_looks_at_the_name_then_the_path():
    assert labels_of_files(Labelling(pattern=r"^(\d)"), NAMES, "").tolist() == ["1", "2", "3"]
    assert labels_of_files(Labelling(pattern=r"^(\w)/"), NAMES, "").tolist() == ["a", "a", "b"]
