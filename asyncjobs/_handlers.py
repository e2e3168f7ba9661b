"""Registers handlers, hooks and middleware."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import FrameType, SimpleNamespace, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from asyncjobs._errors import ConfigurationError
from asyncjobs._job import Job, JobType
from asyncjobs._payload_schema import check_rebuildable

Function = TypeVar("Function", bound=Callable[..., Coroutine[Any, Any, Any]])
CallNext = Callable[[], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Handler:
    """A function, and the job type that it is for."""

    job_class: type[Job]
    options: JobType
    name: str
    #: Takes the job, and the context if `wants_context`.
    function: Callable[..., Coroutine[Any, Any, Any]]
    wants_context: bool
    #: The hook to enqueue when such a job dies.
    on_dead: "Handler | None" = None
    is_hook: bool = False


class Handlers:
    """Collects handlers in a module that should not import the app's `Jobs`. Add them with `jobs.include`."""

    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}
        self._hooks: dict[type[Job], Handler] = {}
        self._includers: list[Handlers] = []
        self._table: dict[str, Handler] | None = None

    def handler(self, function: Function) -> Function:
        """Make `async def function(job: SomeJob, ctx: Context)` the handler of `SomeJob`. `ctx` is optional."""
        for handler in _inspect(function, sys._getframe(1)):
            check_rebuildable(handler.job_class)
            self._add(handler)
        return function

    def on_dead(self, function: Function) -> Function:
        """Run `async def function(job: SomeJob, ctx: Context)`, as a job of its own, when a `SomeJob` dies."""
        for hook in _inspect(function, sys._getframe(1)):
            self._add(replace(hook, is_hook=True))
        return function

    def include(self, handlers: "Handlers") -> None:
        """Add what `handlers` has, and what it gets later."""
        if not isinstance(handlers, Handlers) or handlers is self:
            raise ConfigurationError("include takes another Handlers()")
        for handler in (*handlers._handlers.values(), *handlers._hooks.values()):
            self._add(handler)
        handlers._includers.append(self)

    @property
    def job_types(self) -> Mapping[str, type[Job]]:
        """The job types that have handlers, by kind."""
        return {handler.options.kind: handler.job_class for handler in self._handlers.values()}

    def _add(self, new: Handler) -> None:
        kinds = (new.options.kind, *new.options.aliases)
        rivals = [self._hooks.get(new.job_class)] if new.is_hook else [self._handlers.get(kind) for kind in kinds]
        for kind, old in zip(kinds, rivals, strict=False):
            if old is new:  # included by two routes
                return
            if old is not None and old.job_class is new.job_class:
                role = "on_dead hooks" if new.is_hook else "handlers"
                raise ConfigurationError(f"{new.job_class.__qualname__} has two {role}: {old.name} and {new.name}")
            if old is not None:
                first, second = (f"{h.job_class.__module__}.{h.job_class.__qualname__}" for h in (old, new))
                raise ConfigurationError(f"{first} and {second} both have the kind {kind!r}; give one another kind=")
        if new.is_hook:
            self._hooks[new.job_class] = new
        else:
            self._handlers |= dict.fromkeys(kinds, new)
        self._table = None
        for includer in self._includers:
            includer._add(new)

    def _by_kind(self) -> dict[str, Handler]:
        """What runs each stored kind. A hook for a base class serves its subclasses."""
        if self._table is None:
            self._table = {}
            for kind, handler in self._handlers.items():
                hook = next((self._hooks[base] for base in handler.job_class.__mro__ if base in self._hooks), None)
                if hook is not None:
                    options = JobType(kind=f"{handler.options.kind}:on_dead")
                    hook = self._table[f"{kind}:on_dead"] = replace(hook, job_class=handler.job_class, options=options)
                self._table[kind] = replace(handler, on_dead=hook)
        return self._table


def require_async(function: object, role: str) -> str:
    """Return the function's name."""
    named = function.func if isinstance(function, partial) else function
    name = str(getattr(named, "__qualname__", type(named).__qualname__))
    if not (inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)):
        raise ConfigurationError(f"{role} {name} must be `async def`")
    return name


def accepts(function: Callable[..., object], *args: None, **keywords: None) -> bool:
    try:
        inspect.signature(function).bind(*args, **keywords)
    except TypeError:
        return False
    return True


def _inspect(function: Callable[..., Coroutine[Any, Any, Any]], caller: FrameType) -> list[Handler]:
    name = require_async(function, "handler")
    parameters = list(inspect.signature(function).parameters.values())
    call, wants_context = function, True
    if accepts(function, None, None):
        wants_context = not accepts(function, None) or _is_context(parameters[:2][-1])
    elif accepts(function, None, ctx=None) and "ctx" in [parameter.name for parameter in parameters]:
        call = lambda job, ctx: function(job, ctx=ctx)  # noqa: E731
    elif accepts(function, None):
        wants_context = False
    else:
        raise ConfigurationError(f"handler {name} must take (job) or (job, ctx)")

    annotation = _resolve(parameters[0].annotation, function, caller, name)
    classes = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if not all(isinstance(each, type) and issubclass(each, Job) for each in classes):
        raise ConfigurationError(f"handler {name} needs a Job subclass as the annotation of its first parameter")
    return [Handler(each, each.__job_type__, name, call, wants_context) for each in classes]


def _is_context(parameter: inspect.Parameter) -> bool:
    """Of a second parameter that is optional, and so may be something else."""
    return parameter.name in ("ctx", "context") or "Context" in str(parameter.annotation)


def _resolve(annotation: object, function: Callable[..., object], caller: FrameType, name: str) -> Any:
    """Only this annotation is evaluated: the others may name things that are imported for type checkers alone."""
    namespace = getattr(inspect.unwrap(function), "__globals__", caller.f_globals)
    try:
        return get_type_hints(SimpleNamespace(__annotations__={"job": annotation}), namespace, caller.f_locals)["job"]
    except (NameError, TypeError, SyntaxError) as error:
        raise ConfigurationError(f"handler {name}: the annotation of its job cannot be resolved: {error}") from None
