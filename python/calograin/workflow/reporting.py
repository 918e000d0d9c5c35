"""The steps that check the library, and that write what users read."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from calograin.campaign.campaign import Campaign, LibraryCheck
from calograin.evaluation.samples import Comparison, compare_samples
from calograin.files import checksum, code_digest, digest, replacing, write_text
from calograin.simulation.run import library_notes, used_library
from calograin.workflow.folder import PUBLISHED, RunFolder, published
from calograin.workflow.rates import Rates
from calograin.workflow.step import Step


@dataclass(frozen=True)
class CheckLibrary(Step):
    kind = "compare"
    check: LibraryCheck

    @property
    def inputs(self) -> Sequence[Path]:
        return [*(sample.path for sample in self.check.samples), *self.check.design.inputs]

    @property
    def outputs(self) -> Sequence[Path]:
        keys = [sample.key for sample in self.check.samples]
        return [Path(f"work/{digest(keys, self.check.design.key, code_digest())}.json")]

    def seconds(self, rates: Rates) -> float:
        return 6 + sum(sample.total_gev for sample in self.check.samples) * rates.hits_per_gev * 2e-7

    def run(self) -> None:
        check = self.check
        labels = f"full Geant4 at {check.energy:g} GeV", "the library"
        full, library = [[sample.path for sample in samples] for samples in (check.full, check.library)]
        comparison = compare_samples(full, library, check.design.readouts(), labels)
        write_text(self.outputs[0], json.dumps(asdict(comparison)))


@dataclass(frozen=True)
class Report(Step):
    kind = "report"
    campaign: Campaign
    library_checks: Mapping[str, Path]
    """By beam."""

    @cached_property
    def inputs(self) -> Sequence[Path]:
        fits = [fit for of_task in self.campaign.fits.values() for each in of_task for fit in each.all]
        of_fits = [path for fit in fits for path in (*fit.paths, *fit.design.inputs)]
        checked = [check.library[0].path for check in self.campaign.setups[0].library_checks]
        return [*of_fits, *self.library_checks.values(), *checked]

    @cached_property
    def outputs(self) -> Sequence[Path]:
        """The files that users read have fixed names. This one, named after their content, holds their checksums."""
        campaign = self.campaign
        stated = campaign.study.model_dump(exclude={"detector", "train", "test", "batch"})
        facts = campaign.setups[0].provenance, campaign.warnings
        key = digest(repr(stated), facts, list(map(str, self.inputs)), code_digest(without=("cli",)))
        return [Path(f"work/{key}.reported")]

    def made(self, path: Path, folder: RunFolder) -> bool:
        with suppress(OSError, ValueError):
            checksums = json.loads((folder.path / path).read_bytes())
            return all(checksum(folder.path / name) == expected for name, expected in checksums.items())
        return False

    def seconds(self, rates: Rates) -> float:
        return 10 + sum(map(len, self.campaign.fits.values()))

    def run(self) -> None:
        from calograin.report.handover import handed_over  # It imports Matplotlib, which planning does without.

        read = TypeAdapter(Comparison).validate_json
        checks = {beam: read(path.read_bytes()) for beam, path in self.library_checks.items()}
        warnings = list(self.campaign.warnings)
        for check in self.campaign.setups[0].library_checks:
            if not used_library(check.library[0].path):
                del checks[check.beam]
                warnings += [note for note in library_notes(check.library[0].path) if note not in warnings]
        files = handed_over(replace(self.campaign, warnings=warnings), checks)
        _publish(files)
        write_text(self.outputs[0], json.dumps({str(path): checksum(path) for path in files}))


def _publish(files: Mapping[Path, bytes]) -> None:
    """A file that the study no longer has must not pass for a current one. Its fit stays in work/."""
    for stamp in Path("work").glob("*.reported"):
        stamp.unlink()
    for path in published(Path()):
        if path not in files and path.resolve().is_relative_to(Path.cwd()):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(path.parent)
    write_text(PUBLISHED, json.dumps([str(path) for path in files]))
    for path, content in files.items():
        with replacing(path) as temporary:
            temporary.write_bytes(content)
