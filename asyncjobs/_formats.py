"""Numbers and times, as people read them."""

from datetime import UTC, datetime, timedelta

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}".rstrip("0").removesuffix(".")
    return f"{value:,}" if isinstance(value, int) else str(value)


def span(length: timedelta, units: int = 2) -> str:
    """In its largest units: "3 h 5 min"."""
    seconds = abs(length.total_seconds())
    if seconds < 1:
        return f"{int(seconds * 1000)} ms"
    parts = []
    for name, size in [unit for unit in _UNITS if unit[1] <= seconds][:units]:
        whole, seconds = divmod(seconds, size)
        if whole:
            parts.append(f"{whole:,.0f} {name}")
    return " ".join(parts)


def relative(moment: datetime) -> str:
    ahead = moment - datetime.now(UTC)
    if abs(ahead) < timedelta(seconds=1):
        return "now"
    return f"in {span(ahead, 1)}" if ahead > timedelta(0) else f"{span(ahead, 1)} ago"


def absolute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
