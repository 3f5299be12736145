"""What happens at Example Bank, and in which words."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from lineagewatch.demo.narrator import Narrator
from lineagewatch.demo.records import Records
from lineagewatch.demo.screen import Screen, ScreenLine, columns
from lineagewatch.demo.watch import Watch
from lineagewatch_demo import Bank
from lineagewatch_demo.pipelines import SETTLEMENT_JOB

_FIRST_REQUEST = 1042
ERASURE = f"DSR-{_FIRST_REQUEST}"


class Story:
    def __init__(self, bank: Bank, screen: Screen, watch: Watch, folder: Path) -> None:
        self._bank, self._screen, self._folder = bank, screen, folder
        self._monitor, self._records = Narrator(screen, watch, folder), Records(watch, folder)

    def tell(self) -> None:
        self._ordinary_night()
        self._unclassified_table()
        self._dropped_purpose()
        self._missed_copy()
        self._audit()

    def _ordinary_night(self) -> None:
        bank, screen, monitor = self._bank, self._screen, self._monitor
        screen.heading("An ordinary night")
        screen.say("Payments are loaded, scored and settled. Somebody exports fraud cases to CSV.")
        bank.night()
        screen.pause(1)
        monitor.jobs()
        monitor.totals()
        screen.pause(3)

    def _unclassified_table(self) -> None:
        bank, screen, monitor = self._bank, self._screen, self._monitor
        screen.heading("Fault 1 of 3: a new table")
        screen.say("The fraud team ships a table of cardholder profiles, without tags.")
        table = bank.add_profiles()
        screen.pause(1.5)
        monitor.fired([table])
        screen.pause(4.5)
        screen.go_on("The team tags it as customers' financial data.")
        bank.classify_profiles()
        screen.pause(1)
        monitor.resolved([table])
        screen.pause(1.5)

    def _dropped_purpose(self) -> None:
        bank, screen, monitor = self._bank, self._screen, self._monitor
        screen.heading("Fault 2 of 3: a deploy")
        screen.say("A new release of the settlement job no longer says why it runs.")
        bank.deploy_settlement(with_purpose=False)
        screen.pause(1.5)
        monitor.fired([SETTLEMENT_JOB])
        screen.pause(4.5)
        screen.go_on("The next release puts the purpose back.")
        bank.deploy_settlement(with_purpose=True)
        screen.pause(1)
        monitor.resolved([SETTLEMENT_JOB])
        screen.pause(1.5)

    def _missed_copy(self) -> None:
        bank, screen, monitor = self._bank, self._screen, self._monitor
        screen.heading("Fault 3 of 3: an erasure")
        screen.say("A customer asks to be forgotten. Their payments are deleted, and every scheduled job runs again.")
        iban = bank.erase_customer(ERASURE)
        screen.pause(2)
        monitor.verdicts(ERASURE)
        screen.pause(2)
        screen.quote([""])
        monitor.fired([ERASURE])
        with screen.busy("The DPO takes a dossier"):
            self._records.before_the_mend(ERASURE)
            screen.pause(4)
        screen.go_on("The monitor has seen only lineage. Is it right? We query all that holds IBANs:")
        self._look_for(iban)
        screen.pause(3.5)
        screen.go_on("The forgotten export runs again.")
        bank.export_cases()
        screen.pause(1)
        monitor.resolved([ERASURE])
        monitor.totals()
        rows = bank.find(iban)[bank.csv.name]
        screen.say(f"Rows with that IBAN in {bank.csv.name} now: {rows}.")
        screen.pause(2)

    def _look_for(self, iban: str) -> None:
        self._screen.lines([Text(f"    SELECT count(*) FROM ... WHERE iban = '{iban}'", "dim")])
        rows: list[list[ScreenLine]] = [
            [place, Text(f"{count} still there", "bold red") if count else "0"]
            for place, count in self._bank.find(iban).items()
        ]
        self._screen.lines(columns(rows, indent=4))

    def _audit(self) -> None:
        screen = self._screen
        screen.heading("For the auditor")
        with screen.busy("Exporting from the monitor"):
            self._records.at_the_end(ERASURE)
        screen.lines([f"Written to {self._folder}:", *columns(list(self._records.written.items()), indent=2)])

    def encores(self) -> Iterator[str]:
        """Makes all three faults and mends them, in turns. Before each turn, yields what it will do."""
        bank, screen, monitor = self._bank, self._screen, self._monitor
        for number in itertools.count(_FIRST_REQUEST + 1):
            yield "see three new faults on the pages"
            screen.say("Another table, another deploy and another erasure:")
            subjects = [bank.add_profiles(), SETTLEMENT_JOB, f"DSR-{number}"]
            bank.deploy_settlement(with_purpose=False)
            bank.erase_customer(subjects[-1])
            monitor.fired(subjects, in_full=False)
            yield "mend them"
            bank.classify_profiles()
            bank.deploy_settlement(with_purpose=True)
            bank.export_cases()
            monitor.resolved(subjects)
