"""calograin's steering file: ``ddsim --steeringFile $(calograin path steering) --compactFile ...``.

It honours ddsim's usual flags, and adds those that start with ``--calograin.``. It uses only the standard library,
DDSim and the plugins installed beside it, so it also works where the Python package is absent.
"""

from __future__ import annotations

import argparse
import inspect
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from DDSim.DD4hepSimulation import DD4hepSimulation
from DDSim.Helper.ConfigHelper import ConfigHelper
from DDSim.Helper.Random import Random

SENSITIVE_ACTION = "CalograinSharedStepAction"
SAMPLE_FORMAT = 1


class CalograinOptions(ConfigHelper):
    """calograin's own options. Quantities carry their unit, as in "1*GeV"."""

    def __init__(self) -> None:
        super().__init__()
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "calograin"
        self._add("energyMin", None, "Lowest total energy of a spectrum. It overrides gun.energy.")
        self._add("energyMax", None, "Highest total energy of a spectrum.")
        self._add("spectrum", "flat", "Shape of the spectrum.", choices=["flat", "log-flat"])
        self._add("positionSpread", "0*mm", "Half the side of a square, across the beam, that vertices fill evenly.")
        self._add("angleSpread", "0*rad", "Half-angle of a cone about gun.direction that directions fill evenly.")
        self._add("timeEdges", [], "Edges between time bins, which are stored as contributions.", nargs="*")
        self._add("tracking", "auto", "'geant4' keeps Geant4's stepping and random engine.", choices=["auto", "geant4"])
        self._add("enableLibrary", False, "Replay low-energy particles from a sub-shower library.")
        self._add("libraryCache", os.environ.get("CALOGRAIN_CACHE", str(cache)), "Folder of sub-shower libraries.")
        self._add("libraryMegabytes", 400.0, "Size at which recording a library stops.", type=float)
        self._closeProperties()

    def _add(self, name: str, default: object, text: str, **arguments: object) -> None:
        setattr(self, name, default)
        setattr(self, f"_{name}_EXTRA", {"help": text, **arguments})


class AnySeed(Random):
    """Geant4's default engine refuses the seed 0. Every event reseeds it, so what it starts from does not matter."""

    def initialize(self, *arguments: Any) -> Any:
        if str(vars(self)["seed"]) != "0":
            return super().initialize(*arguments)
        self.seed = 1
        generator = super().initialize(*arguments)
        self.seed = 0
        return generator


def prepare_environment(plugins: Path) -> None:
    """Do what activating the environment and sourcing DD4hep's set-up would have done."""
    prefix = Path(sys.prefix)
    folders = [str(plugins), os.environ.get("LD_LIBRARY_PATH"), str(prefix / "lib")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    if (prefix / "DDDetectors").is_dir():
        os.environ.setdefault("DD4hepINSTALL", str(prefix))
    for script in prefix.glob("etc/conda/activate.d/activate-geant4-data-*.sh"):
        for variable, folder in re.findall(r"export (G4\w+)=\$\{CONDA_PREFIX\}/(\S+)", script.read_text()):
            os.environ.setdefault(variable, str(prefix / folder))


def load_plugins(library: Path) -> None:
    """Load a library by its path: the dynamic linker does not see changes to LD_LIBRARY_PATH."""
    import ROOT

    if ROOT.gSystem.Load(str(library)) < 0:
        sys.exit(f"ERROR calograin: cannot load {library}. Install calograin again in this environment.")


def to_hex(text: str) -> str:
    return os.fsencode(text).hex()


def evaluate(expression: object) -> float:
    """The value of a quantity, in Geant4's units."""
    import DDG4

    result = DDG4.dd4hep.g4Evaluator().evaluate(str(expression))
    if result.first != 0:
        sys.exit(f"ERROR calograin: cannot read the quantity '{expression}'. Write it like 10*GeV or 2.5*mm.")
    return float(result.second)


def make_gun(sim: Any) -> Any:
    import DDG4

    options = sim.calograin
    if (options.energyMin is None) != (options.energyMax is None):
        sys.exit("ERROR calograin: give both --calograin.energyMin and --calograin.energyMax.")
    gun = DDG4.GeneratorAction(DDG4.Kernel(), "CalograinGun/Gun")
    sim.gun.setOptions(gun)
    gun.Standalone = False
    gun.OutputLevel = sim.output.inputStage
    gun.PositionSpread = evaluate(options.positionSpread)
    gun.AngleSpread = evaluate(options.angleSpread)
    if options.energyMax is not None:
        gun.EnergyMin = evaluate(options.energyMin)
        gun.EnergyMax = evaluate(options.energyMax)
        gun.LogFlat = options.spectrum == "log-flat"
    print("calograin: the gun's energies are total energies, mass included")
    return gun


def gun_directions(sim: Any) -> dict[str, Any]:
    """The settings that decide the gun's directions."""
    names = ["distribution", "thetaMin", "thetaMax", "phiMin", "phiMax", "etaMin", "etaMax"]
    return {
        "direction": [evaluate(component) for component in sim.gun.direction],
        "angle_spread_rad": evaluate(sim.calograin.angleSpread),
        **{name: getattr(sim.gun, name) for name in names if getattr(sim.gun, name) is not None},
    }


def describe_gun(sim: Any) -> dict[str, Any]:
    options = sim.calograin
    if options.energyMax is not None:
        meaning, limits = "total energy", (options.energyMin, options.energyMax)
    elif sim.gun.energy:
        meaning, limits = "total energy", (sim.gun.energy, sim.gun.energy)
    else:
        meaning, limits = "momentum", (sim.gun.momentumMin or 0, sim.gun.momentumMax)
    return {
        "particle": sim.gun.particle,
        "energy_meaning": meaning,
        "energy_gev": [evaluate(limit) / 1000 for limit in limits],
        "spectrum": options.spectrum if options.energyMax is not None else "flat",
        "position_mm": [evaluate(component) for component in sim.gun.position],
        "position_spread_mm": evaluate(options.positionSpread),
        **gun_directions(sim),
    }


def tracking_obstacle(sim: Any, own_output: bool) -> str:
    """What the user asked for that needs Geant4's own stepping, if anything."""
    action, filters = sim.action, sim.filter
    reasons = {
        "--calograin.tracking is geant4": sim.calograin.tracking == "geant4",
        "ddsim's own output needs the history of every particle": not own_output,
        "there are step, track or stack actions": action.step or action.track or action.stack,
        "the sensitive action is not calograin's": action.calo != SENSITIVE_ACTION or action.mapActions,
        "there are hit filters": filters.calo not in ("edep0", "", None) or filters.mapDetFilter,
        "there is user physics": sim.physics._userFunctions,
        "the run is not a batch run": sim.runType != "batch",
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def add_tracking(sim: Any, own_output: bool) -> None:
    import DDG4

    kernel = DDG4.Kernel()
    tracking = DDG4.RunAction(kernel, "CalograinTracking/Tracking")
    if obstacle := tracking_obstacle(sim, own_output):
        tracking.ObstacleHex = to_hex(obstacle)
    datasets = {name: Path(folder).name for name, folder in os.environ.items() if re.fullmatch(r"G4\w+DATA", name)}
    commands = [sim.ui.commandsConfigure, sim.ui.commandsInitialize, sim.ui.commandsPreRun]
    settings = [sim.physicsList or sim.physics.list, gun_directions(sim), datasets, commands]
    tracking.SettingsHex = to_hex(json.dumps(settings, sort_keys=True))
    tracking.Fast = bool(sim.calograin.enableLibrary)
    tracking.CacheHex = to_hex(str(Path(sim.calograin.libraryCache).absolute()))
    tracking.LibraryBytes = sim.calograin.libraryMegabytes * 1e6
    kernel.registerGlobalAction(tracking)
    kernel.runAction().add(tracking)


def add_output(sim: Any, first_event: int, time_edges: list[float]) -> None:
    import DDG4

    provenance = {
        "format": SAMPLE_FORMAT,
        "geometry": [Path(name).name for name in sim.compactFile],
        "physics_list": sim.physicsList or sim.physics.list,
        "range_cut_mm": None if sim.physics.rangecut is None else evaluate(sim.physics.rangecut),
        "seed": int(sim.random.seed),
        "first_event": first_event,
        "events_requested": sim.numberOfEvents,
        "gun": describe_gun(sim) if sim.enableGun else None,
        "time_edges_ns": time_edges,
    }
    output = DDG4.EventAction(DDG4.Kernel(), "CalograinOutput/Output")
    output.OutputHex = to_hex(sim.outputFile)
    output.ProvenanceHex = to_hex(json.dumps(provenance))
    output.RunNumber = max(sim.meta.runNumberOffset, 0)
    output.FirstEvent = first_event
    output.TimeEdges = time_edges
    DDG4.Kernel().eventAction().add(output)

    # Only the primaries and the calorimeter hits are written, so nothing else need be followed.
    sim.part.userParticleHandler = ""
    sim.part.saveProcesses = []
    sim.part.minimalKineticEnergy = 1e30


def configure_sensitive_actions(time_edges: list[float], publish: bool) -> None:
    """ddsim has read `action.calo` by now, and would give its parameters to no readout of several collections."""
    import DDG4

    make_actions = DDG4.Geant4.setupDetector

    def make_and_configure(geant4: Any, name: str, action: Any, collections: Any = None) -> Any:
        sequence, made = make_actions(geant4, name, action, collections)
        if (action if isinstance(action, str) else action[0]) == SENSITIVE_ACTION:
            for each in made if isinstance(made, list) else [made]:
                each.TimeEdges, each.Publish = time_edges, publish
        return sequence, made

    DDG4.Geant4.setupDetector = make_and_configure


def set_up(sim: Any) -> None:
    """Runs as ddsim's output hook: after the flags are parsed and the geometry is built, before the gun is made."""
    import DDG4

    load_plugins(PLUGINS / "libCalograinSimulation.so")
    kernel = DDG4.Kernel()
    config = sim.outputConfig
    own_output = sim.outputFile.endswith(".root") and not (
        config.forceEDM4HEP or config.forceDD4HEP or config.forceLCIO
    )
    first_event = max(sim.meta.eventNumberOffset, 0) + sim.skipNEvents
    time_edges = sorted(evaluate(edge) for edge in sim.calograin.timeEdges)

    constants = {str(constant.first) for constant in kernel.detectorDescription().constants()}
    if sim.gun.position is DEFAULT_POSITION and {"beam_x", "beam_y"} <= constants:
        sim.gun.position = (DDG4.beam_x, DDG4.beam_y, 0.0)

    stream = DDG4.GeneratorAction(kernel, "CalograinEventStream/EventStream")
    stream.Seed = int(sim.random.seed)
    stream.FirstEvent = first_event
    stream.QuickEngine = sim.random.type is None and sim.calograin.tracking == "auto"
    kernel.generatorAction().adopt(stream)

    add_tracking(sim, own_output)
    if own_output:
        add_output(sim, first_event, time_edges)
    else:
        config._userPlugin = None
        config.initialize(sim, DDG4.Geant4(kernel))
    configure_sensitive_actions(time_edges, publish=not own_output)
    if sim.enableGun:
        sim.enableGun = False
        sim.inputConfig.userInputPlugin = make_gun


def has_other_source() -> bool:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--inputFiles", "-I", nargs="+")
    parser.add_argument("--enableG4Gun", "--enableG4GPS", action="store_true")
    return any(vars(parser.parse_known_args()[0]).values())


# ddsim runs this file without __file__, and with locals that its functions cannot see.
PLUGINS = Path(inspect.getfile(prepare_environment)).resolve().parents[2] / "lib"
SIM = DD4hepSimulation()
DEFAULT_POSITION = SIM.gun.position
globals().update(locals())

prepare_environment(PLUGINS)
load_plugins(PLUGINS / "libCalograinGeometry.so")
SIM.random = AnySeed()
SIM.calograin = CalograinOptions()
SIM.enableGun = not has_other_source()
SIM.action.calo = SENSITIVE_ACTION
SIM.outputConfig.userOutputPlugin = set_up
SIM.outputFile = "calograin.edm4hep.root"
SIM.printLevel = "WARNING"
SIM.output.physics = 0
