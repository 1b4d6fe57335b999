"""No container engine is at hand, so these files are validated and not run."""

import re
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

import bigsub
from bigsub.training.job_file import read_job

ROOT = Path(__file__).parents[2]
RESOURCES = [
    resource
    for path in sorted((ROOT / "cluster/kubernetes").iterdir())
    for resource in yaml.safe_load_all(path.read_text())
]


@pytest.mark.parametrize("resource", RESOURCES, ids=lambda resource: resource["kind"])
def test_the_resource_is_valid(resource):
    kubernetes_validate.validate(resource, "1.31", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(resource | {"specs": {}}, "1.31", strict=True)


def test_every_container_has_this_version_and_speaks_tls():
    text = "".join(map(yaml.safe_dump, RESOURCES))
    assert re.findall(r"image: (\S+)", text) == [f"bigsub:{bigsub.__version__}"] * 3
    assert text.count("- with-tls") == 3
    [job] = (resource["data"]["job.toml"] for resource in RESOURCES if "data" in resource)
    Path("job.toml").write_text(job)
    assert read_job("job.toml").compute.scheduler.startswith("tls://")


def test_the_container_file_copies_what_exists():
    lines = re.findall(
        r"^COPY (.*) \S+$", (ROOT / "cluster/Containerfile").read_text(), re.MULTILINE
    )
    assert len(lines) == 3
    assert all((ROOT / name).exists() for line in lines for name in line.split())
