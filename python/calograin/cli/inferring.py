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
WORDS = {
    "energy": ("model", "They keep their energy"),
    "axis": ("axis model", "They keep their position and direction"),
    "identity": ("identity model", "They get NaN for each probability"),
}
"""What to call a task's model, and what becomes of the clusters that none covers."""


def infer(
    model: Annotated[
        str, Argument(help="A shipped model's name, or a .onnx file. MODEL:22,11 states the PDG codes that it serves.")
    ],
    file: opt.File,
    output: opt.Output,
    further: Annotated[
        list[str] | None, Option("--model", help="Another model, for another task, particle or region. Repeatable.")
    ] = None,
    clusters: Annotated[
        str | None, Option(help="Recalibrate these clusters. [default: those that the model was trained on, if any]")
    ] = None,
    particles: Annotated[
        str | None, Option(help="The particles made of the clusters. [default: PandoraPFOs, or the only ones]")
    ] = None,
    keep: Annotated[bool, Option(help="With clusters, copy the file and add to it, or write them alone.")] = True,
    prefix: Annotated[
        str, Option(help="Starts the names of the new collections. A second pass over an output needs another.")
    ] = "Calograin",
    collection: Annotated[list[str] | None, Option(help="Repeatable. [default: those with the model's names]")] = None,
    encoding: opt.EncodingText = None,
    merged: Annotated[
        bool, Option("--merged", help="The hits have the model's cells and digitisation, though not from calograin.")
    ] = False,
    allow: Allow = None,
    force: opt.Force = False,
) -> None:
    """Find the energy, axis and identity of each event or cluster, and write them as clusters."""
    from calograin.deploy.infer import infer_file
    from calograin.deploy.model import FLAGS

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
        prefix=prefix,
    )
    for check, cause in outcome.waived.items():
        print(f"Warning: allowed '{check}'. {cause}", file=sys.stderr)
    print(f"Wrote {outcome.clusters} clusters to {output}")
    for task, flagged in outcome.flagged_by_task.items():
        subject, fate = WORDS[task]
        range_bit, cover_bit = (flag.bit_length() - 1 for flag in FLAGS[task])
        not_covered = outcome.not_covered_by_task[task]
        if outside := flagged - not_covered:
            print(f"{outside} are outside the {subject}'s training range, and have bit {range_bit} of their type set")
        if not_covered:
            print(f"{not_covered} are covered by no {subject}. {fate}, and have bits {cover_bit} and {range_bit} set")
