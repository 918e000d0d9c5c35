"""The commands that start and run a study."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from calograin import paths
from calograin.errors import UserError


def run(
    study: Annotated[str, Argument(help="A shipped study's name, or a .toml file.")],
    output: Annotated[Path | None, Option("-o", "--output", help="The run folder. [default: runs/STUDY]")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Jobs at once. [default: all cores]")] = None,
    executor: Annotated[str, Option(help="A Snakemake executor, such as slurm or htcondor.")] = "local",
    dry_run: Annotated[bool, Option("--dry-run", help="Check the study, and estimate its time and disk.")] = False,
) -> None:
    """Run a study, or whatever is still missing of it."""
    from calograin.cli.display import progress_bar, show_estimate, show_plan
    from calograin.workflow.executors import available_cores
    from calograin.workflow.pilot import estimate
    from calograin.workflow.plan import make_plan
    from calograin.workflow.run import run_plan

    path = paths.resolve(study, paths.STUDIES, "study")
    plan = make_plan(path, output or Path("runs") / path.stem)
    show_plan(plan)
    if dry_run:
        show_estimate(estimate(plan), jobs or available_cores(), plan.folder.path)
    else:
        with progress_bar(path.stem) as advance:
            run_plan(plan, jobs, executor, advance)
        print(f"The report is {plan.folder.path / 'report.html'}")


def init(
    name: Annotated[str, Argument(help=f"One of: {', '.join(paths.STUDIES)}.")],
    output: Annotated[Path | None, Option("-o", "--output", help="[default: NAME.toml]")] = None,
) -> None:
    """Copy a shipped study, to edit."""
    from calograin.files import write_text

    source = paths.resolve(name, paths.STUDIES, "study")
    output = output or Path(source.name)
    if output.exists():
        raise UserError(f"{output} exists. Choose another name with -o.")
    write_text(output, source.read_text(encoding="utf-8"))
    print(f"Wrote {output}")
