"""The commands that make models."""

from typing import Annotated

from typer import Argument, Option

import bigsub
from bigsub.cli import console, describe, options


def demo(
    directory: Annotated[str, Argument(metavar="[DIR]", help="Where to write.")] = "bigsub-demo",
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    memory: options.Memory = None,
    wait: options.Wait = 120,
    json: options.Json = False,
) -> None:
    """Run the whole path on synthetic faces, with no download."""
    compute = bigsub.Compute(workers, scheduler, scheduler_file, memory, wait)
    console.show(bigsub.demo(directory, compute=compute), json, describe.demonstrated)


def fit(
    data: options.Data,
    model: options.Model,
    method: Annotated[
        str | None, Option(metavar="pca|kpca|fisher|icdca", help="By default, pca.")
    ] = None,
    n_components: Annotated[
        int | None, Option("-k", "--components", metavar="N", help="Components. By default, 100.")
    ] = None,
    center: Annotated[
        str | None,
        Option(
            metavar="running|fixed|none",
            help="The mean of all images, of the first block, or none.",
        ),
    ] = None,
    refine: Annotated[
        int, Option(metavar="N", help="Further passes over all images, for a closer result.")
    ] = 0,
    spare: Annotated[
        int | None, Option(metavar="N", help="Extra components carried for accuracy.")
    ] = None,
    block_size: Annotated[
        int | None, Option(metavar="ROWS", help="Images in each update. By default, planned.")
    ] = None,
    half_life: Annotated[
        float | None, Option(metavar="ROWS", help="An image's weight halves with so many more.")
    ] = None,
    schedule: Annotated[
        str | None,
        Option(metavar="fold|stream", help="Merge summaries of runs, or keep the paper's order."),
    ] = None,
    kernel: Annotated[
        str | None,
        Option(metavar="NAME", help="rbf (the default), exponential, poly, cosine or linear."),
    ] = None,
    gamma: Annotated[
        float | None, Option(metavar="G", help="The kernel's scale. By default, from the data.")
    ] = None,
    degree: Annotated[
        int | None, Option(metavar="N", help="The degree of the poly kernel. By default, 3.")
    ] = None,
    landmarks: Annotated[
        str | None,
        Option(metavar="N|auto|none", help="By default, a kernel model is exact while it can be."),
    ] = None,
    n_pca: Annotated[
        int | None, Option(metavar="N", help="Principal components for fisher. By default, 100.")
    ] = None,
    constraints: Annotated[
        str | None, Option(metavar="FILE", help="For icdca: lines of image, image, must or cannot.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan, and do nothing.")] = False,
    dataset: options.Dataset = None,
    labels: options.Labels = None,
    rows: options.Rows = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    memory: options.Memory = None,
    wait: options.Wait = 120,
    json: options.Json = False,
) -> None:
    """Start a model, resume it, or catch it up with new images."""
    with console.progress() as progress:
        result = bigsub.fit(
            bigsub.Data(data, dataset, labels, rows),
            model,
            method=method,
            n_components=n_components,
            center=center,
            spare=spare,
            block_size=block_size,
            half_life=half_life,
            schedule=schedule,
            kernel=kernel,
            gamma=gamma,
            degree=degree,
            landmarks=int(landmarks) if landmarks and landmarks.isdecimal() else landmarks,
            n_pca=n_pca,
            constraints=constraints,
            refine=refine,
            dry_run=dry_run,
            compute=bigsub.Compute(workers, scheduler, scheduler_file, memory, wait),
            progress=progress,
        )
    console.show(result, json, describe.fitted)
