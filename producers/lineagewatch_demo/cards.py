"""Synthetic card payments. The same seed gives the same payments."""

import random
from datetime import datetime, timedelta
from typing import NamedTuple

MERCHANTS = ("bakery", "bookshop", "electronics", "fuel", "grocer", "jeweller", "pharmacy", "railway")
_FIRST_DAY = datetime(2026, 1, 5)


class Payment(NamedTuple):
    payment_id: int
    paid_at: datetime
    iban: str
    merchant: str
    country: str
    cents: int


def iban(account: int) -> str:
    """Return an IBAN whose check digits are right. No bank has its code, 00000000."""
    number = f"{account:018d}"
    return f"DE{98 - int(number + '131400') % 97:02d}{number}"


class Cardholders:
    def __init__(self, seed: int, count: int = 60) -> None:
        self._random = random.Random(seed)
        self._ibans = [self._open_account() for _ in range(count)]

    def close_account(self, closed: str) -> None:
        """Replace the account with a new one, so that a demo left running never runs out of customers."""
        self._ibans = [self._open_account() if each == closed else each for each in self._ibans]

    def payments(self, day: int, count: int = 400) -> list[Payment]:
        return [self._payment(day, day * count + number) for number in range(count)]

    def _open_account(self) -> str:
        return iban(self._random.randrange(10**9, 10**10))

    def _payment(self, day: int, payment_id: int) -> Payment:
        draw = self._random
        stolen = draw.random() < 0.03
        return Payment(
            payment_id,
            _FIRST_DAY + timedelta(days=day, hours=draw.uniform(0, 5) if stolen else draw.uniform(7, 22)),
            draw.choice(self._ibans),
            draw.choice(("electronics", "jeweller") if stolen else MERCHANTS),
            draw.choice(("BR", "SG", "US") if stolen else ("DE",) * 8 + ("AT", "FR")),
            draw.randrange(40_000, 250_000) if stolen else round(draw.lognormvariate(7.7, 0.8)),
        )
