"""`asyncjobs retry`, `cancel` and `delete`."""

import sys
from dataclasses import dataclass
from typing import Any

import click

from asyncjobs import Jobs, State
from asyncjobs.cli._arguments import either, filter_options, job_id, json_option
from asyncjobs.cli._bulk import Change, change_all, select
from asyncjobs.cli._failures import Exit
from asyncjobs.cli._output import counted, note, say, say_json
from asyncjobs.cli._target import queue_options, run_connected

_UNFINISHED = (State.WAITING, State.RUNNING)
_NOT_RUNNING = (State.WAITING, State.COMPLETED, State.CANCELLED, State.DEAD)


@dataclass(frozen=True, slots=True)
class _Action:
    verb: str
    done: str
    change: Change
    #: The states that it can change, and those that filters mean when they name none.
    possible: tuple[State, ...]
    usual: tuple[State, ...]

    @property
    def rule(self) -> str:
        return f"only a {either(self.possible)} job can be {self.done}"


def _command(action: _Action, summary: str) -> click.Command:
    @click.command(
        action.verb,
        help=f"{summary}\n\nName jobs by id or by filters. Filters ask first, and without --state they take "
        f"the jobs that are {either(action.usual)}.",
    )
    @click.argument("ids", nargs=-1, metavar="[ID]...")
    @filter_options
    @click.option("--all", "everything", is_flag=True, help="Use no filter.")
    @click.option("--yes", "-y", is_flag=True, help="Do not ask.")
    @json_option
    @queue_options
    def command(ids: tuple[str, ...], everything: bool, yes: bool, as_json: bool, **filters: Any) -> None:
        filtered = everything or any(value is not None for value in filters.values())
        if bool(ids) == filtered:
            raise click.UsageError(
                "give ids or filters, not both" if ids else f"say which jobs to {action.verb}: ids, filters or --all"
            )
        if filtered:
            changed, refusals = _by_filters(action, filters, ask=not yes), dict[int, str]()
        else:
            numbers = list(dict.fromkeys(job_id(id) for word in ids for id in word.replace(",", " ").split() or [word]))
            refusals = run_connected(lambda jobs: _by_ids(jobs, action, numbers))
            changed = len(numbers) - len(refusals)
        if as_json:
            say_json({"changed": changed, "unchanged": list(refusals)})
        elif changed or not refusals:
            say(f"{action.done.capitalize()} {counted(changed, 'job')}.")
        for reason in refusals.values():
            note(f"Error: {reason}")
        if refusals:
            sys.exit(Exit.NOT_DONE)

    return command


async def _by_ids(jobs: Jobs, action: _Action, ids: list[int]) -> dict[int, str]:
    """Returns the reason for each job that did not change."""
    changed, refusals = set(await action.change(jobs, ids)), {}
    for id in ids:
        if id not in changed:
            record = await jobs.get(id)
            refusals[id] = f"job {id} is {record.state}; {action.rule}" if record else f"there is no job {id}"
    return refusals


def _by_filters(action: _Action, filters: dict[str, Any], *, ask: bool) -> int:
    state = filters.pop("state")
    if state not in (None, *action.possible):
        raise click.UsageError(action.rule)
    states = action.usual if state is None else (state,)
    selection = run_connected(lambda jobs: select(jobs, filters, states))
    if not any(selection.counts.values()):
        note(f"No {either(states)} job matches.")
        return 0
    if ask:
        total = counted(sum(selection.counts.values()), "job")
        parts = ", ".join(f"{count:,} {state}" for state, count in selection.counts.items() if count)
        _confirm(f"{action.verb.capitalize()} {total} ({parts})?")
    return run_connected(lambda jobs: change_all(jobs, selection, action.change))


def _confirm(question: str) -> None:
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        agreed = False
        note("")
    if not agreed:
        raise click.ClickException("nothing was changed; answer y, or pass --yes")


retry = _command(
    _Action("retry", "retried", Jobs.retry_many, (State.DEAD, State.CANCELLED, State.WAITING), (State.DEAD,)),
    "Run dead or cancelled jobs again, or waiting ones now.",
)
cancel = _command(
    _Action("cancel", "cancelled", Jobs.cancel_many, _UNFINISHED, _UNFINISHED), "Cancel waiting or running jobs."
)
delete = _command(
    _Action("delete", "deleted", Jobs.delete_many, _NOT_RUNNING, _NOT_RUNNING),
    "Remove jobs and their records for good.",
)
