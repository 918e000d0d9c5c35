"""The command that runs a model."""

import sys
from typing import Annotated

from typer import Argument, Option

from calograin.cli import options as opt

Allow = Annotated[
    list[str] | None,
    Option(
        metavar="CHECK",
        help="Go on although the hits are not the model's in this: calorimeter, design, pattern, physics, positions, "
        "particle or beam. Repeatable.",
    ),
]


def infer(
    model: Annotated[
        str, Argument(help="A shipped model's name, or a .onnx file. MODEL:22,11 states the PDG codes that it serves.")
    ],
    file: opt.File,
    output: opt.Output,
    further: Annotated[
        list[str] | None, Option("--model", help="Another model, for other particles or regions. Repeatable.")
    ] = None,
    clusters: Annotated[
        str | None, Option(help="Recalibrate these clusters. [default: those that the model was trained on, if any]")
    ] = None,
    particles: Annotated[
        str | None, Option(help="The particles made of the clusters. [default: PandoraPFOs, or the only ones]")
    ] = None,
    keep: Annotated[bool, Option(help="With clusters, copy the file and add to it, or write them alone.")] = True,
    collection: Annotated[list[str] | None, Option(help="Repeatable. [default: those with the model's names]")] = None,
    encoding: opt.EncodingText = None,
    merged: Annotated[
        bool, Option("--merged", help="The hits have the model's cells and digitisation, though not from calograin.")
    ] = False,
    allow: Allow = None,
    force: opt.Force = False,
) -> None:
    """Estimate the energy of each event, or of each cluster, and write it as a cluster."""
    from calograin.deploy.infer import infer_file

    outcome = infer_file(
        [model, *(further or ())],
        file,
        output,
        collection or (),
        encoding,
        force,
        clusters=clusters,
        particles=particles,
        keep=keep,
        merged=merged,
        allow=allow or (),
    )
    for check, cause in outcome.waived.items():
        print(f"Warning: allowed '{check}'. {cause}", file=sys.stderr)
    print(f"Wrote {outcome.clusters} clusters to {output}")
    if outside := outcome.flagged - outcome.not_covered:
        print(f"{outside} are outside the model's training range, and have bit 30 of their type set")
    if outcome.not_covered:
        print(f"{outcome.not_covered} are covered by no model. They keep their energy, and have bits 29 and 30 set")
