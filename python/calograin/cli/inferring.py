"""The command that runs a model."""

from typing import Annotated

from typer import Argument

from calograin.cli import options as opt


def infer(
    model: Annotated[str, Argument(help="A shipped model's name, or a .onnx file.")],
    file: opt.File,
    output: opt.Output,
    collection: opt.Collections = None,
    encoding: opt.EncodingText = None,
    force: opt.Force = False,
) -> None:
    """Estimate each event's energy, and write it as a cluster."""
    from calograin.deploy.infer import infer_file

    outcome = infer_file(model, file, output, collection or (), encoding, force)
    print(f"Wrote {outcome.events} clusters to {output}")
    if outcome.flagged:
        print(f"{outcome.flagged} are outside the model's training range, and have bit 30 of their type set")
