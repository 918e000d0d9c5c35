"""What to simulate, and the ddsim command that does it."""

import operator
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from calograin.errors import UserError, choices
from calograin.paths import STEERING
from calograin.processes import INSTALL_ADVICE, PREFIX
from calograin.study.beam import Beam
from calograin.study.events import MAX_ENERGY_GEV, MAX_EVENTS, Spectrum

MAX_SEED = 2**62

# Geant4's names for the particles that reach a calorimeter, with their PDG codes.
PARTICLES = {
    **{"gamma": 22, "e-": 11, "e+": -11, "mu-": 13, "mu+": -13, "pi+": 211, "pi-": -211, "pi0": 111},
    **{"kaon+": 321, "kaon-": -321, "kaon0L": 130, "kaon0S": 310, "lambda": 3122},
    **{"proton": 2212, "anti_proton": -2212, "neutron": 2112, "anti_neutron": -2112},
}
_PHYSICS_LIST = re.compile(
    r"(FTFP_BERT(_HP|_ATL|_TRV)?|FTFQGSP_BERT|FTFP_INCLXX(_HP)?|FTF_BIC|LBE|QBBC|NuBeam|QGS_BIC|QGSP_FTFP_BERT"
    r"|QGSP_(BERT|BIC|INCLXX)(_HP|_HPT|_AllHP)?|Shielding(LEND|LIQMD|M)?)(_EM[VXYZ0]|_LIV|_PEN|__GS|__SS|_WVI|__LE)?"
)


@cache
def mass_gev(particle: str) -> float:
    if particle not in PARTICLES:
        raise UserError(f"The particle '{particle}' is unknown. {choices(particle, PARTICLES)}")
    if particle == "gamma":
        return 0.0
    from particle import Particle  # Loading its table takes longer than checking everything else.

    return (Particle.from_pdgid(PARTICLES[particle]).mass or 0) / 1000


def check_physics_list(name: str) -> None:
    if not _PHYSICS_LIST.fullmatch(name):
        raise UserError(f"'{name}' is not one of Geant4's physics lists, such as FTFP_BERT or QGSP_BERT.")


@dataclass(frozen=True)
class Job:
    """A sample. Event n depends only on the seed and on n, so any range of events can be made on its own."""

    geometry: Path
    beam: Beam
    energy: tuple[float, float]
    """The limits of the total energy, mass included, in GeV."""
    events: int
    seed: int
    spectrum: Spectrum = "flat"
    first_event: int = 0
    physics_list: str = "FTFP_BERT"
    time_edges: tuple[float, ...] = ()
    fast: bool = False
    constants: Mapping[str, str] = field(default_factory=dict)
    """Other values for constants of the compact file."""
    fingerprint: str | None = None
    """The geometry's, where the events must come from no other."""
    ddsim_options: tuple[str, ...] = field(default=())
    """Further flags, such as ("--calograin.tracking", "geant4")."""
    steering: Path | None = None
    """The detector's own ddsim steering file. It gives the actions, filters, field, physics settings and Geant4
    commands. Its beam, seed, input, output and number of events are never used."""
    drivers: tuple[Path, ...] = ()
    """Folders with the libraries of detector drivers and sensitive actions."""

    def __post_init__(self) -> None:
        self._make_plain()
        low, high = self.energy
        mass = mass_gev(self.beam.particle)
        if low < mass or high <= mass:
            raise UserError(
                f"Energies are total energies, and {low:g} GeV is not above the {self.beam.particle}'s mass of "
                f"{mass:.4g} GeV. Raise it."
            )
        if high > MAX_ENERGY_GEV:
            raise UserError(f"{high:g} GeV is above {MAX_ENERGY_GEV} GeV, where Geant4's physics ends. Check the unit.")
        if self.spectrum == "log-flat" and low == 0:
            raise UserError("A log-flat spectrum cannot start at zero. Raise its lower limit, or make it flat.")
        if not 1 <= self.events <= MAX_EVENTS:
            raise UserError(f"The number of events must be from 1 to {MAX_EVENTS}, not {self.events}.")
        if not 0 <= self.seed < MAX_SEED:
            raise UserError(f"The seed must be from 0 to {MAX_SEED - 1}, not {self.seed}.")
        check_physics_list(self.physics_list)
        if self.steering and not self.steering.is_file():
            raise UserError(f"The steering file {self.steering} does not exist.")

    def _make_plain(self) -> None:
        """NumPy's numbers and arrays print in ways that ddsim cannot read, and its integers overflow."""
        plain: dict[str, object] = {
            "geometry": Path(self.geometry),
            "energy": tuple(map(float, self.energy)),
            "time_edges": tuple(map(float, self.time_edges)),
            "fast": bool(self.fast),
            "ddsim_options": tuple(map(str, self.ddsim_options)),
            "steering": self.steering and Path(self.steering).absolute(),
            "drivers": tuple(Path(folder).absolute() for folder in self.drivers),
        }
        for name in ("events", "seed", "first_event"):
            try:
                plain[name] = operator.index(getattr(self, name))
            except TypeError:
                raise UserError(f"A job's {name} must be an integer, not {getattr(self, name)!r}.") from None
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def command(self, compact: Path, output: Path) -> list[str]:
        files = [f"--steeringFile={STEERING}", f"--compactFile={compact}", f"--outputFile={output}"]
        if self.steering:
            files.append(f"--calograin.detectorSteering={self.steering}")
        return [*ddsim(), *files, *self.settings()]

    def settings(self) -> list[str]:
        """All of ddsim's flags but those that name files."""
        beam = self.beam
        options = {
            "numberOfEvents": self.events,
            "random.seed": self.seed,
            "meta.eventNumberOffset": self.first_event,
            "physics.list": self.physics_list,
            "gun.particle": beam.particle,
            "gun.direction": ",".join(str(float(x)) for x in beam.direction),
            "gun.position": beam.position and ",".join(f"{float(x)}*mm" for x in beam.position),
            "calograin.energyMin": f"{self.energy[0]}*GeV",
            "calograin.energyMax": f"{self.energy[1]}*GeV",
            "calograin.content": "lean",
            "calograin.spectrum": self.spectrum,
            "calograin.positionSpread": f"{float(beam.position_spread)}*mm",
            "calograin.angleSpread": f"{float(beam.angle_spread)}*rad",
            "calograin.theta": beam.theta and ":".join(f"{float(limit)}*rad" for limit in beam.theta),
            "calograin.phi": beam.phi and ":".join(f"{float(limit)}*rad" for limit in beam.phi),
            "calograin.distance": f"{float(beam.distance)}*mm" if beam.distance else None,
        }
        return [
            *(f"--{name}={value}" for name, value in options.items() if value is not None),
            *["--calograin.timeEdges", *(f"{edge}*ns" for edge in self.time_edges)],
            *(["--calograin.enableLibrary"] if self.fast else []),
            *self.ddsim_options,
        ]


def ddsim() -> list[str]:
    """The command for ddsim. The one in this environment comes first, so that nothing need be activated."""
    beside = PREFIX / "bin/ddsim"
    if beside.is_file():
        return [str(PREFIX / "bin/python"), str(beside)]
    if found := shutil.which("ddsim"):
        return [found]
    raise UserError(f"ddsim was not found. {INSTALL_ADVICE}")
