"""What the demo shows, in a terminal or without one."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from asyncjobs.cli._demo.shop import CUSTOMERS, ORDERS, Check, Shop
from asyncjobs.cli._tables import text

_BAR_WIDTH = 24
_PLAIN_REPORTS = 4


class Display:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._marks = ("ok", "FAILED") if console.options.ascii_only else ("✓", "✗")

    def title(self, place: str) -> None:
        self._console.print(Text.assemble(("asyncjobs demo", "bold cyan"), text(f" on {place}", "dim")))

    def heading(self, words: str, aside: str = "") -> None:
        self._console.print(Text.assemble("\n", (words, "bold"), (aside and f"  {aside}", "dim")))

    def line(self, words: str, style: str = "") -> None:
        self._console.print(Text(words, style))

    def check(self, check: Check) -> None:
        mark = (self._marks[0], "green") if check.passed else (self._marks[1], "bold red")
        self._console.print(Text.assemble("  ", mark, " ", check.finding))

    @contextmanager
    def progress(self, shop: Shop) -> Iterator[Callable[[Counter[str]], None]]:
        """Gives a function to call with each customer's number of invoices."""
        if self._console.is_interactive:
            with Live(console=self._console, auto_refresh=False) as live:
                yield lambda invoiced: live.update(self._lanes(shop, invoiced), refresh=True)
            return
        reported = 0

        def report(invoiced: Counter[str]) -> None:
            nonlocal reported
            if (reached := invoiced.total() * _PLAIN_REPORTS // ORDERS) > reported:
                reported = reached
                self.line(f"  {invoiced.total():>3}/{ORDERS} invoiced, {shop.failures.total()} attempts failed so far")

        yield report

    def _lanes(self, shop: Shop, invoiced: Counter[str]) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        for customer, orders in CUSTOMERS.items():
            cells = _tally(invoiced[customer], orders, shop.failures[customer])
            grid.add_row(customer, *cells, self._status(shop.doing.get(customer), invoiced[customer] >= orders))
        grid.add_row(Text("All lanes", "bold"), *_tally(invoiced.total(), ORDERS, shop.failures.total()))
        return Padding(grid, (0, 0, 0, 2), expand=False)

    def _status(self, doing: tuple[int, int] | None, finished: bool) -> Text:
        if finished:
            return Text(self._marks[0], "green")
        if doing is None:
            return Text("waiting", "dim")
        order_id, attempt = doing
        return Text(f"order {order_id}", "dim") if attempt == 1 else Text(f"retry {order_id}", "yellow")


def _tally(done: int, total: int, failures: int) -> list[RenderableType]:
    bar = ProgressBar(total, done, width=_BAR_WIDTH, complete_style="cyan", finished_style="green")
    retries = f"{failures:>2} {'retry  ' if failures == 1 else 'retries'}" if failures else ""
    return [bar, f"{done}/{total}".rjust(2 * len(str(ORDERS)) + 1), Text(retries.ljust(10), "yellow")]
