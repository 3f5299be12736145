"""A table with one person in every spelling, on which a search must give the same with pushdown and without."""

import hashlib
import json
import re
import uuid
from pathlib import Path

from lineagewatch_emit import search
from lineagewatch_emit.searching.reading import Workers
from lineagewatch_emit.stores.base import FIRST_ROWS
from tests.producers.stores.seeking import ANN
from tests.support.programs import ROOT

UUID, IBAN, PHONE = "3f2b8c1e-9d4a-4e7b-a6c5-0b1d2e3f4a5b", "DE89370400440532013000", "+49 151 23456789"
KEYS = [ANN, UUID, IBAN, PHONE, "CUS-1042"]
MD5, SHA256 = (hashlib.new(own, ANN.encode()).hexdigest() for own in ("md5", "sha256"))
SPELLINGS = [
    *(ANN, ANN.upper(), f" {ANN}", f"{ANN}\n", f"{ANN}.", f"Dear {ANN}, hello", "ann @ example.org", f"x--{ANN}"),
    *(
        "ann%40example.org",
        "ann\\u0040example.org",
        "ann&#64;example.org",
        "an\u00adn@example.org",
        "\uff41nn@example.org",
    ),
    *(MD5, MD5.upper(), SHA256, f"id {SHA256}", str(uuid.UUID(MD5)), f"{MD5}@example.com"),
    *(
        UUID,
        UUID.upper(),
        UUID.replace("-", ""),
        f"{{{UUID}}}",
        IBAN,
        "de89 3704 0044 0532 0130 00",
        f"{IBAN}abcdefabcd",
    ),
    *(PHONE, "+4915123456789", "015123456789", "0151/234 567 89", "4915123456789@sms.example", "tel4915123456789"),
    *("00000000-0000-0000-000a-015123456789", "015123456789abcdefabcdefabcdefab", "CUS-1042", "for cus-1042."),
    *(
        "cus-1042@example.com",
        "customer_id=7",
        '{"customer_id": 7}',
        "customer id: 7",
        "7",
        "007",
        "+7",
        "7.0",
        "[3, 7]",
    ),
]


class Sql:
    """A database, given `run`."""

    text, whole, fraction, binary, engine = "text", "bigint", "double precision", "blob", ""

    def quoted(self, name):
        return name

    def literal(self, value):
        if isinstance(value, bytes):
            return f"X'{value.hex()}'"
        return (
            "NULL" if value is None else "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value)
        )

    def save(self, table, rows, **columns):
        self.drop(table)
        columns = columns or {"customer_id": self.whole, "email": self.text}
        described = ", ".join(f"{self.quoted(name)} {kind}" for name, kind in columns.items())
        self.run(f"CREATE TABLE {self.quoted(table)} ({described}) {self.engine}")
        self.add(table, rows)

    def add(self, table, rows):
        if values := ", ".join(f"({', '.join(map(self.literal, row))})" for row in rows):
            self.run(f"INSERT INTO {self.quoted(table)} VALUES {values}")

    def drop(self, table):
        self.run(f"DROP TABLE IF EXISTS {self.quoted(table)}")

    def plant(self, address=ANN, number=7):
        self.save("customers", [(number, address), (number + 1, "bo@example.org")])

    def follow(self, heading, block=0, number=7):
        """Run a recipe of the manual."""
        section = (ROOT / "docs/tasks/remove-a-person.md").read_text().split(f"\n## {heading}\n")[1]
        for statement in re.findall(r"```sql\n(.*?)```", section, re.DOTALL)[block].split(";")[:-1]:
            self.run(
                re.sub(r"\bcustomer(s|_id)\b", lambda own: self.quoted(own[0]), statement.replace(":id", str(number)))
            )


def check_pushdown(database, monkeypatch):
    """Return the rows that were fetched with it and without."""
    texts = {
        "contact": lambda n: f"user.{n:x}z@example.com",
        "digits": lambda n: str(4930000000 + n),
        "digest": lambda n: hashlib.md5(b"%d" % n).hexdigest(),
        "token": lambda n: str(uuid.UUID(bytes=hashlib.md5(b"%d" % -n).digest())),
        "code": lambda n: f"SKU{n}",
        "note": lambda n: "Shipped on 2026-03-02, with thanks!",
        "referring_customer_id": lambda n: str(100 + n),
    }
    columns = dict.fromkeys(texts, database.text)
    columns |= {
        "customer_id": database.whole,
        "big": database.whole,
        "amount": database.fraction,
        "raw": database.binary,
    }
    plain = [[own(n) for own in texts.values()] + [100 + n, 10**9 + n, 2.5, None] for n in range(8)]
    special = [(at, cell) for at in range(len(texts)) for cell in SPELLINGS]
    special += [(-4, 7), (-3, 4915123456789), (-2, 15123456789.0), (-1, bytes.fromhex(MD5)), (-1, ANN.encode())]
    database.save("events", plain, **columns)
    events = database.quoted("events")
    for _ in range((FIRST_ROWS // len(plain)).bit_length()):
        database.run(f"INSERT INTO {events} SELECT * FROM {events}")
    database.add("events", [[*plain[0][:at], cell, *plain[0][at:][1:]] for at, cell in special])
    # Her number is learned from the end of a large table.
    people = (f"{database.quoted(own)}" for own in ("customer_id", "contact"))
    database.save("customers", [])
    database.run(
        f"INSERT INTO {database.quoted('customers')} SELECT {', '.join(people)} FROM {events} LIMIT {FIRST_ROWS}"
    )
    database.add("customers", [(7, ANN.title())])

    arrived, reports, fetched = [], [], []
    monkeypatch.setattr(Workers, "_note", lambda _, rows: arrived.append(rows))
    for pushdown in (True, False):
        arrived.clear()
        Path("stores.yaml").write_text(json.dumps({"stores": [{"store": database.given, "pushdown": pushdown}]}))
        reports.append(search(config="stores.yaml", requests={"DSR-1": KEYS}, keyring=f"keyring-{pushdown}"))
        fetched.append(sum(arrived))
    assert reports[0] == reports[1]
    found = reports[0]["requests"][0]["places"]
    assert {column for own in found if own["dataset"].endswith("events") for column in own["columns"]} == set(columns)
    assert sum(own["count"] for own in found) > 0.8 * len(special)
    # Each table's first rows are looked at in any case.
    assert fetched[0] - 2 * FIRST_ROWS < fetched[1] / 10
