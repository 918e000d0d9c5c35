"""calograin's steering file: ``ddsim --steeringFile $(calograin path steering) --compactFile ...``.

It honours ddsim's usual flags, and adds those that start with ``--calograin.``. It uses only the standard library,
DDSim and the plugins installed beside it, so it also works where the Python package is absent.
`add_to` does the same for an experiment's own steering file.
"""

from __future__ import annotations

import argparse
import hashlib
import inspect
import json
import math
import os
import re
import sys
from pathlib import Path
from typing import Any

from DDSim.DD4hepSimulation import DD4hepSimulation
from DDSim.Helper.ConfigHelper import ConfigHelper
from DDSim.Helper.OutputConfig import OutputConfig
from DDSim.Helper.Random import Random

SENSITIVE_ACTION = "CalograinSharedStepAction"
STOCK_ACTION = "Geant4ScintillatorCalorimeterAction"
SAMPLE_FORMAT = 1
ANGLE_ROUNDING = 1e-9
FIRST_INPUT_MASK = 4
"""ddsim labels its sources of particles: the guns, then from this number the input plugins, and then the files."""
DETECTOR_SETTINGS = ("action", "field", "filter", "geometry", "physics", "ui")
"""The parts of a steering file that belong to the detector, and not to one job's beam, seed or output."""
NOT_IN_A_LIBRARY_KEY = re.compile(
    r"steeringFile|compactFile|outputFile|numberOfEvents|skipNEvents|printLevel|(output|outputConfig|meta|part)\..*"
    r"|random\.(seed|enableEventSeed)|gun\.(particle|energy|momentumM..|position|direction|multiplicity)"
    r"|calograin\.(energyM..|spectrum|positionSpread|angleSpread|theta|phi|distance)"
    r"|calograin\.(timeEdges|content|libraryCache|detectorSteering)"
)
"""The settings that cannot change a sub-shower, or that enter the key in another form. Every other one enters."""


class CalograinOptions(ConfigHelper):
    """calograin's own options. Quantities carry their unit, as in "1*GeV"."""

    def __init__(self, content: str) -> None:
        super().__init__()
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "calograin"
        self._add("energyMin", None, "Lowest total energy of a spectrum. It overrides gun.energy.")
        self._add("energyMax", None, "Highest total energy of a spectrum.")
        self._add("spectrum", "flat", "Shape of the spectrum.", choices=["flat", "log-flat"])
        self._add("positionSpread", "0*mm", "Half the side of a square, across the beam, that vertices fill evenly.")
        self._add("angleSpread", "0*rad", "Half-angle of a cone about gun.direction that directions fill evenly.")
        self._add("theta", None, "Polar angles, like 45*deg:135*deg, even in the cosine. It overrides gun.direction.")
        self._add(
            "phi", None, "Azimuths, like 0*deg:90*deg. Where only one of theta and phi is given, the other is free."
        )
        self._add("distance", "0*mm", "Start this far before gun.position, and fly there through vacuum.")
        self._add("timeEdges", [], "Edges between time bins, which are stored as contributions.", nargs="*")
        self._add(
            "content",
            content,
            "'lean': primaries and calorimeter hits. 'calorimeters': also their contributions, with times. "
            "'all': also tracker hits and the particle history.",
            choices=["lean", "calorimeters", "all"],
        )
        self._add("detectorSteering", None, "A steering file to take the actions, filters, field and physics from.")
        self._add("tracking", "auto", "'geant4' keeps Geant4's stepping and random engine.", choices=["auto", "geant4"])
        self._add("enableLibrary", False, "Replay low-energy particles from a sub-shower library.")
        self._add("libraryCache", os.environ.get("CALOGRAIN_CACHE", str(cache)), "Folder of sub-shower libraries.")
        self._add(
            "libraryMegabytes", None, "A library's size. By default 400, or 1000 for hadrons in a block.", type=float
        )
        self._default_position: object = None
        self._detector_physics: str | None = None
        self._closeProperties()

    def _add(self, name: str, default: object, text: str, **arguments: object) -> None:
        setattr(self, name, default)
        setattr(self, f"_{name}_EXTRA", {"help": text, **arguments})


class EventStreams(Random):
    """calograin seeds every event from the job's seed and the event's number."""

    def _name(self) -> str:
        return "Random"  # The name under which ddsim looks for misspelt settings.

    def initialize(self, *arguments: Any) -> Any:
        # ddsim's own seeding of events would follow ours, and it ignores --meta.eventNumberOffset.
        self.enableEventSeed = False
        # Geant4's default engine refuses the seed 0, and what it starts from does not matter.
        if str(vars(self)["seed"]) != "0":
            return super().initialize(*arguments)
        self.seed = 1
        generator = super().initialize(*arguments)
        self.seed = 0
        return generator


class SetUpHook(OutputConfig):
    """ddsim sets up its output after the flags are parsed and the geometry is built, and before the gun is made."""

    def initialize(self, dd4hepsimulation: Any, geant4: Any) -> None:
        set_up(dd4hepsimulation, geant4)
        if not has_own_output(dd4hepsimulation):
            super().initialize(dd4hepsimulation, geant4)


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


def angle_ranges(sim: Any) -> dict[str, list[float]]:
    """The limits of theta and of phi, or nothing where neither is given."""
    options = sim.calograin
    if options.theta is None and options.phi is None:
        return {}
    if evaluate(options.angleSpread) or stock_angles(sim) or sim.gun.isotrop:
        sys.exit("ERROR calograin: --calograin.theta and phi go with neither angleSpread nor ddsim's own angles.")
    ranges = {}
    for name, text, widest in (("theta", options.theta, math.pi), ("phi", options.phi, math.tau)):
        limits = [0.0, widest] if text is None else [evaluate(limit) for limit in str(text).split(":")]
        low, high = limits[0], limits[-1]
        extent = high if name == "theta" else high - low
        if len(limits) > 2 or low > high or extent > widest + ANGLE_ROUNDING or (name == "theta" and low < 0):
            sys.exit(f"ERROR calograin: '{text}' is no range of {name}. Write it like 45*deg:135*deg.")
        ranges[f"{name}_rad"] = [low, high]
    return ranges


def stock_angles(sim: Any) -> dict[str, Any]:
    names = ["distribution", "thetaMin", "thetaMax", "phiMin", "phiMax", "etaMin", "etaMax"]
    return {name: getattr(sim.gun, name) for name in names if getattr(sim.gun, name) is not None}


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
    if ranges := angle_ranges(sim):
        gun.ThetaRange = ranges["theta_rad"]
        gun.PhiRange = ranges["phi_rad"]
    if evaluate(options.distance) < 0:
        sys.exit("ERROR calograin: --calograin.distance must not be negative.")
    gun.Distance = evaluate(options.distance)
    if options.energyMax is not None:
        gun.EnergyMin = evaluate(options.energyMin)
        gun.EnergyMax = evaluate(options.energyMax)
        gun.LogFlat = options.spectrum == "log-flat"
    print("calograin: the gun's energies are total energies, mass included")
    return gun


def gun_directions(sim: Any) -> dict[str, Any]:
    """The settings that decide the gun's directions."""
    return angle_ranges(sim) or {
        "direction": [evaluate(component) for component in sim.gun.direction],
        "angle_spread_rad": evaluate(sim.calograin.angleSpread),
        **stock_angles(sim),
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
        **({"distance_mm": distance} if (distance := evaluate(options.distance)) else {}),
    }


def has_own_output(sim: Any) -> bool:
    """Whether calograin writes the file, and not ddsim or the user's plugin."""
    choices = ("userOutputPlugin", "forceEDM4HEP", "forceDD4HEP", "forceLCIO", "useRNTuple")
    return sim.outputFile.endswith(".root") and not any(getattr(sim.outputConfig, name, None) for name in choices)


def tracking_obstacle(sim: Any) -> str:
    """What the user asked for that needs Geant4's own stepping, if anything."""
    import DDG4

    action, filters = sim.action, sim.filter
    _, calorimeters, others = sim.getDetectorLists(DDG4.Kernel().detectorDescription())

    def beyond_trackers(by_pattern: dict[str, Any]) -> bool:
        return any(pattern.lower() in name.lower() for pattern in by_pattern for name in (*calorimeters, *others))

    reasons = {
        "--calograin.tracking is geant4": sim.calograin.tracking == "geant4",
        "ddsim's own output needs the history of every particle": not has_own_output(sim),
        "--calograin.content is all, which needs the history of every particle": sim.calograin.content == "all",
        "the detailed shower mode keeps every step": sim.enableDetailedShowerMode,
        "there are step, track or stack actions": action.step or action.track or action.stack,
        "the sensitive action is not calograin's": action.calo != SENSITIVE_ACTION
        or beyond_trackers(action.mapActions),
        "there are hit filters": filters.calo not in ("edep0", "", None) or beyond_trackers(filters.mapDetFilter),
        "the field has another equation of motion": sim.field.equation != "Mag_UsualEqRhs",
        "there is user physics": sim.physics._userFunctions,
        "the run is not a batch run": sim.runType != "batch",
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def library_settings(sim: Any) -> str:
    """Whatever ddsim was told that could change a sub-shower, with the content of the files that it names."""
    settings: dict[str, Any] = {}
    for name, value in vars(sim).items():
        if isinstance(value, ConfigHelper):
            settings |= {f"{name}.{option}": found["default"] for option, found in value.getOptions().items()}
        elif not name.startswith("_"):
            settings[name] = value
    settings = {name: value for name, value in settings.items() if not NOT_IN_A_LIBRARY_KEY.fullmatch(name)}
    # A dataset's folder has its version in its name, and may lie elsewhere on another machine.
    variables = {name: Path(value).name for name, value in os.environ.items() if name.startswith("G4")}

    commands = [*sim.ui.commandsConfigure, *sim.ui.commandsInitialize, *sim.ui.commandsPreRun]
    words = [sim.physics.pdgfile or "", *(word for command in commands for word in command.split()[1:])]
    files = [hashlib.sha256(path.read_bytes()).hexdigest() for path in map(Path, words) if path.is_file()]

    def plain(value: object) -> object:
        return sorted(map(str, value)) if isinstance(value, set) else getattr(value, "__name__", str(value))

    return json.dumps([settings, gun_directions(sim), variables, files], sort_keys=True, default=plain)


def add_tracking(sim: Any) -> None:
    import DDG4

    kernel = DDG4.Kernel()
    origins = DDG4.TrackingAction(kernel, "CalograinOrigins/Origins")
    kernel.registerGlobalAction(origins)
    kernel.trackingAction().add(origins)

    tracking = DDG4.RunAction(kernel, "CalograinTracking/Tracking")
    if obstacle := tracking_obstacle(sim):
        tracking.ObstacleHex = to_hex(obstacle)
    if sim.calograin.enableLibrary:
        tracking.SettingsHex = to_hex(library_settings(sim))
    tracking.Fast = bool(sim.calograin.enableLibrary)
    tracking.CacheHex = to_hex(str(Path(sim.calograin.libraryCache).absolute()))
    if sim.calograin.libraryMegabytes is not None:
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
        "content": sim.calograin.content,
    }
    output = DDG4.EventAction(DDG4.Kernel(), "CalograinOutput/Output")
    output.OutputHex = to_hex(sim.outputFile)
    output.ProvenanceHex = to_hex(json.dumps(provenance))
    output.RunNumber = max(sim.meta.runNumberOffset, 0)
    output.FirstEvent = first_event
    output.TimeEdges = time_edges
    output.FineTimes = sim.calograin.content != "lean"
    output.Everything = sim.calograin.content == "all"
    DDG4.Kernel().eventAction().add(output)

    if sim.calograin.content != "all":
        # Of the particles only the primaries are written, so no other need be kept.
        sim.part.userParticleHandler = ""
        sim.part.saveProcesses = []
        sim.part.minimalKineticEnergy = 1e30


def configure_sensitive_actions(geant4: Any, **properties: object) -> None:
    """ddsim has read `action.calo` by now, and would give its parameters to no readout of several collections."""
    make_actions = geant4.setupDetector

    def make_and_configure(name: str, action: Any, *arguments: Any, **options: Any) -> Any:
        sequence, made = make_actions(name, action, *arguments, **options)
        if (action if isinstance(action, str) else action[0]) == SENSITIVE_ACTION:
            for each in made if isinstance(made, list) else [made]:
                for key, value in properties.items():
                    setattr(each, key, value)
        return sequence, made

    geant4.setupDetector = make_and_configure


def guard_input(sim: Any) -> None:
    """Let the run end with its input, where ddsim would add an empty event."""
    import DDG4

    kernel = DDG4.Kernel()
    guard = DDG4.GeneratorAction(kernel, "CalograinInputGuard/InputGuard")
    guard.Events = sim.numberOfEvents
    first_mask = FIRST_INPUT_MASK + len(sim.inputConfig.userInputPlugin)
    guard.Masks = [first_mask + index for index in range(len(sim.inputFiles))]
    kernel.generatorAction().adopt(guard)
    kernel.NumEvents = -1


def set_up(sim: Any, geant4: Any) -> None:
    import DDG4

    load_plugins(PLUGINS / "libCalograinSimulation.so")
    kernel, options = DDG4.Kernel(), sim.calograin
    if options.detectorSteering and options._default_position is None:
        sys.exit("ERROR calograin: --calograin.detectorSteering goes with calograin's own steering file only.")
    if options._detector_physics not in (None, sim.physics.list):
        sys.exit(
            f"ERROR calograin: {options.detectorSteering} has the physics list {options._detector_physics}, and this "
            f"job has {sim.physics.list}. Name the same list for the job."
        )
    first_event = max(sim.meta.eventNumberOffset, 0) + sim.skipNEvents
    time_edges = sorted(evaluate(edge) for edge in options.timeEdges)

    constants = {str(constant.first) for constant in kernel.detectorDescription().constants()}
    if sim.gun.position is options._default_position and {"beam_x", "beam_y"} <= constants:
        sim.gun.position = (DDG4.beam_x, DDG4.beam_y, 0.0)

    stream = DDG4.GeneratorAction(kernel, "CalograinEventStream/EventStream")
    stream.Seed = int(sim.random.seed)
    stream.FirstEvent = first_event
    stream.QuickEngine = sim.random.type is None and options.tracking == "auto"
    kernel.generatorAction().adopt(stream)

    add_tracking(sim)
    if has_own_output(sim):
        add_output(sim, first_event, time_edges)
    configure_sensitive_actions(
        geant4, TimeEdges=time_edges, FineTimes=options.content != "lean", Publish=not has_own_output(sim)
    )
    reads_input = bool(sim.inputFiles or sim.inputConfig.userInputPlugin)
    if sim.enableGun:
        sim.enableGun = False
        sim.inputConfig.userInputPlugin = make_gun
    if reads_input and sim.runType == "batch":
        guard_input(sim)


def add_to(sim: Any, content: str = "all") -> None:
    """Add calograin to an experiment's steering file, whose settings all stay. Call it on the file's last line.

    Only ddsim's default calorimeter action gives way to ours. `content` is the default of --calograin.content.
    """
    if sim.action.calo == STOCK_ACTION:
        sim.action.calo = SENSITIVE_ACTION
    if hasattr(sim, "calograin"):
        return
    prepare_environment(PLUGINS)
    load_plugins(PLUGINS / "libCalograinGeometry.so")
    sim.calograin = CalograinOptions(content)
    # The objects keep what the file has set in them.
    sim.random.__class__ = EventStreams
    sim.outputConfig.__class__ = SetUpHook


def take_detector_settings(sim: Any, steering: str) -> str | None:
    """Copy the detector's part of another steering file. Returns its physics list, if it has chosen one."""
    other = DD4hepSimulation()
    other.steeringFile = steering
    other.readSteeringFile()
    physics_list = other.physicsList or other.physics.list
    chosen = None if physics_list == sim.physics.list else physics_list
    for name in DETECTOR_SETTINGS:
        setattr(sim, name, getattr(other, name))
    sim.physics.list = physics_list
    return chosen


def early_flags() -> argparse.Namespace:
    """The flags that decide other flags' defaults. They may be abbreviated, as all of ddsim's may."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--inputFiles", "-I", nargs="+")
    parser.add_argument("--enableG4Gun", "--enableG4GPS", action="store_true")
    parser.add_argument("--calograin.detectorSteering", dest="detector_steering")
    return parser.parse_known_args()[0]


def own_simulation() -> Any:
    """The settings where this file is itself the steering file."""
    sim, flags = DD4hepSimulation(), early_flags()
    physics_list = take_detector_settings(sim, flags.detector_steering) if flags.detector_steering else None
    add_to(sim, content="calorimeters")
    sim.calograin._detector_physics = physics_list
    sim.calograin._default_position = sim.gun.position
    sim.enableGun = not (flags.inputFiles or flags.enableG4Gun)
    sim.outputFile = "calograin.edm4hep.root"
    sim.printLevel = "WARNING"
    sim.output.physics = 0
    return sim


# ddsim runs this file without __file__ or a name, and with locals that its functions cannot see.
PLUGINS = Path(inspect.getfile(prepare_environment)).resolve().parents[2] / "lib"
if __name__ == "builtins":
    globals().update(locals())
    SIM = own_simulation()
