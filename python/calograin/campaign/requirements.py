"""A study's requirements, as limits on its tasks' figures."""

from collections.abc import Iterator, Sequence

from calograin.campaign.tasks import PlannedTask
from calograin.errors import UserError, blaming, choices
from calograin.evaluation.recommendation import Limit, Subject
from calograin.evaluation.results import Quantity
from calograin.study.costs import Requirement
from calograin.study.quantities import Amount

EXAMPLES = {"%": '"15%"', "mm": '"1 mm"', "rad": '"10 mrad"', "": "0.99"}


def _task_of(requirement: Requirement, figure: str, tasks: Sequence[PlannedTask]) -> PlannedTask:
    """It need not be named where only one has the figure."""
    named = [each for each in tasks if requirement.task in (None, each.task.name)]
    if not named:
        names = [each.task.name for each in tasks]
        raise UserError(f"There is no task '{requirement.task}'. {choices(str(requirement.task), names)}")
    having = [each for each in named if figure in each.task.quantities]
    if not having:
        known = dict.fromkeys([*(name for each in named for name in each.task.quantities), *Requirement.model_fields])
        raise UserError(f"There is no figure '{figure}' to limit. {choices(figure, known)}")
    if len(having) > 1:
        names = [each.task.name for each in having]
        raise UserError(f"The tasks {' and '.join(names)} have the figure '{figure}'. Name one with 'task'.")
    return having[0]


def _value(figure: str, limit: Amount, quantity: Quantity) -> float:
    if limit.unit != quantity.unit and (limit.unit, quantity.unit) != ("%", ""):
        problem = "has the wrong kind of unit" if limit.unit else "has no unit"
        raise UserError(f"The limit of {figure} {problem}. Write it like {EXAMPLES[quantity.unit]}.")
    if limit.value == quantity.ideal or limit.value < 0:
        raise UserError(f"The limit of {figure} must be positive, and not its ideal value of {quantity.ideal:g}.")
    if quantity.highest is not None and limit.value > quantity.highest:
        raise UserError(
            f"{figure} is never above {quantity.highest:g}. Write its limit like {EXAMPLES[quantity.unit]}."
        )
    return limit.value


def _limits(requirement: Requirement, figure: str, planned: PlannedTask) -> Iterator[Limit]:
    """One for each beam that it holds for."""
    task, energy = planned.task, requirement.energy
    if not planned.validated:
        raise UserError(f"It chooses designs on the repeats, and {task.name} has none. Set train.repeats to 2 or more.")
    quantity = task.quantities[figure]
    value = _value(figure, requirement.limits[figure], quantity)
    if quantity.overall and energy is not None:
        raise UserError(f"{figure} describes all test energies together. Leave 'energy' out.")
    judged = {task.beams[number]: planned.test_energies[number] for number in task.judged}
    if requirement.beam is not None and requirement.beam not in judged:
        raise UserError(f"{task.name} has no figures for '{requirement.beam}'. {choices(requirement.beam, judged)}")
    for beam in [requirement.beam] if requirement.beam else judged:
        if not quantity.overall and energy not in judged[beam]:
            listed = ", ".join(f"{each:g}" for each in judged[beam])
            raise UserError(
                f"Its energy must be one of test.energies, which for {task.name} on {beam} are {listed} GeV."
            )
        yield Limit(Subject(task.name, beam), figure, quantity, energy, value)


def plan_limits(requirements: Sequence[Requirement], tasks: Sequence[PlannedTask]) -> list[Limit]:
    limits: list[Limit] = []
    for place, requirement in enumerate(requirements):
        with blaming(f"requirements[{place}]"):
            if not requirement.limits:
                raise UserError('It limits no figure. Add one, like resolution = "15%".')
            for figure in requirement.limits:
                limits += _limits(requirement, figure, _task_of(requirement, figure, tasks))
    return list(dict.fromkeys(limits))
