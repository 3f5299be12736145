"""Moves real rows through a random estate, and emits what an honest emitter would. It knows nothing of the rules."""

from dataclasses import dataclass, field

from tests.support.events import dataset, identity, run

PEOPLE = ("R1", "R2")


@dataclass
class Table:
    name: str
    kind: str  # source, replace, append, view or stream
    inputs: list
    rows: set = field(default_factory=set)


class Estate:
    """A `tidy` estate states every write mode, and no run of it fails or overlaps another.

    An untidy one also has what real emitters do: overwrites that are partial or fail, reloads from outside, reads of
    old versions, retries under one run id, and files that are read through their folder.
    """

    def __init__(self, random, tidy):
        self.random, self.tidy = random, tidy
        self.files = {}
        self.versions = {}  # by table: the rows of each version that it has had
        self.tables = {"src": Table("src", "source", [], {*PEOPLE, "somebody else"})}
        for number in range(random.randint(2, 8)):
            inputs = random.sample(list(self.tables), min(len(self.tables), random.choice([1, 1, 2])))
            kind = random.choices(["replace", "append", "view", "stream"], [6, 2, 2, 1])[0]
            self.tables[f"t{number}"] = Table(f"t{number}", kind, inputs)
        self.stored = [table for table in self.tables.values() if table.kind != "view"]
        for table in self.stored[1:]:
            if table.kind != "stream" and random.random() < 0.15:
                table.inputs.append(random.choice(list(self.tables)))  # a cycle, or a merge into itself
        self.events, self.actions, self.live, self.clock, self.requested = [], [], set(), 0, []

    def rows(self, name):
        table = self.tables[name]
        return self.read(table.inputs) if name in self.live and table.kind == "view" else set(table.rows)

    def read(self, names):
        return set().union(*map(self.rows, names))

    def play(self):
        random = self.random
        copies = list(self.tables.values())[1:]
        steps = [(self.build, table) for table in copies if table.kind == "view"]  # Nothing reads what is not there.
        steps += [(self.build, table) for table in copies if random.random() < 0.9]
        steps += [(self.build, random.choice(copies)) for _ in range(random.randrange(6))]
        for person in PEOPLE:
            steps.append((self.request, person))
            for _ in range(random.randrange(14)):
                action = random.choices([self.build, self.delete, self.drop, self.restore, self.swap], [30, 3, 2, 1, 1])
                if not self.tidy and random.random() < 0.35:
                    action = [
                        random.choice([self.overwrite_part, self.reload, self.travel, self.retry, self.via_folder])
                    ]
                steps.append((action[0], random.choice(copies)))
            if random.random() < 0.6:
                steps += [(self.build, table) for table in copies]
        for action, subject in steps:
            self.clock += 1 if self.tidy else random.choice([0.1, 0.3, 1])
            action(subject)
        for _, _, action in sorted(self.actions):
            action()
            for table in self.tables.values():  # in order of dependence, so once is enough
                if table.kind == "stream" and table.name in self.live:
                    table.rows |= self.read(table.inputs)
                self.versions.setdefault(table.name, []).append(self.rows(table.name))
        return self

    def schedule(self, job, reads, writes, read, write, **options):
        """It reads at some moment of its span, and writes at a later one. A failed run may have written part."""
        random = self.random
        length = 0.5 if self.tidy else random.choice([0.05, 0.5, 3])
        state = "COMPLETE" if self.tidy or random.random() < 0.85 else "FAIL"
        reading, writing = sorted(self.clock + length * random.uniform(0.01, 0.99) for _ in range(2))
        seen = set()
        self.actions.append((reading, len(self.actions), lambda: seen.update(read())))
        self.actions.append((writing, len(self.actions), lambda: write(seen, state == "COMPLETE")))
        self.events += run(job, self.clock, reads, writes, self.clock + length, state, **options)

    def build(self, table):
        if table.kind in ("view", "stream"):
            return self.start(table)
        stated = self.tidy or self.random.random() < 0.7
        mode = {} if not stated else {"lifecycle": "OVERWRITE"} if table.kind == "replace" else {"dbt": "incremental"}
        return self.copy(f"build-{table.name}", table.inputs, table, table.kind == "replace", **mode)

    def copy(self, job, inputs, table, replaces, **mode):
        def write(seen, completed):
            table.rows = seen if replaces and completed else table.rows | seen

        self.schedule(job, inputs, [dataset(table.name, **mode)], lambda: self.read(inputs), write)

    def overwrite_part(self, table):
        """Spark says OVERWRITE and COMPLETE for a whole table, for one partition, and for a write that failed."""
        if table.kind in ("view", "stream"):
            return
        outcome = self.random.choice(["whole", "part", "failed"])

        def write(seen, completed):
            if outcome != "failed":
                table.rows = seen if outcome == "whole" and completed else table.rows | seen

        spark, writes = {"integration": "SPARK"}, [dataset(table.name, "OVERWRITE")]
        self.schedule(
            f"spark-{table.name}", table.inputs, writes, lambda: self.read(table.inputs), write, jobType=spark
        )

    def ever_in(self, name):
        return set().union(*self.versions.get(name, ()), self.rows(name))

    def overwrite_from(self, job, reads, table, read, **options):
        def write(seen, completed):
            table.rows = seen if completed else table.rows | seen

        if table.kind not in ("view", "stream"):
            self.schedule(job, reads, [dataset(table.name, "OVERWRITE")], read, write, **options)

    def reload(self, table):
        """A seed or a dump that no event names brings back what the table once had."""
        table = self.random.choice([table, self.tables["src"]])
        self.clock += 3  # A load within an erasure's own run is taken to be that erasure.
        self.overwrite_from("seed", [], table, lambda: self.ever_in(table.name))

    def travel(self, table):
        source = self.random.choice(table.inputs)
        sql = {"query": f"INSERT OVERWRITE {table.name} SELECT * FROM {source} VERSION AS OF 1"}
        self.overwrite_from("travel", [source], table, lambda: self.ever_in(source), sql=sql)

    def retry(self, table):
        """The scheduler gives each attempt the same run id, and waits for one to end before the next."""
        if table.kind == "replace":
            self.overwrite_from("retry", table.inputs, table, lambda: self.read(table.inputs), id=table.name)
            self.clock += 3

    def via_folder(self, table):
        """One job leaves a file in a folder, and another rebuilds the table from the whole folder."""
        name, source = f"s3://drop/{table.name}/{self.random.randrange(2)}.csv", self.random.choice(table.inputs)
        file = self.files.setdefault(name, Table(name, "replace", [source]))
        self.overwrite_from("dump", [source], file, lambda: self.rows(source))
        self.clock += self.random.choice([0.3, 4])
        inside = f"s3://drop/{table.name}/"

        def read():
            return set().union(*(one.rows for one in self.files.values() if one.name.startswith(inside)))

        self.overwrite_from("pick-up", [inside], table, read)

    def start(self, table):
        self.actions.append((self.clock + 0.001, len(self.actions), lambda: self.live.add(table.name)))
        if table.kind == "view":
            self.events += run(f"define-{table.name}", self.clock, table.inputs, [dataset(table.name, type="VIEW")])
        else:
            streaming = {"processingType": "STREAMING"}
            self.events += run(
                f"stream-{table.name}", self.clock, table.inputs, [table.name], state=None, jobType=streaming
            )

    def request(self, person):
        self.requested.append(person)
        self.erase(self.tables["src"], person)

    def delete(self, table):
        # An erased dataset counts as holding the data from the beginning, which an untidy estate alone may not mind.
        if table.kind != "view" and not self.tidy:
            self.erase(table, self.random.choice(self.requested))

    def erase(self, table, person):
        def write(_, completed):
            table.rows -= {person} if completed else set()

        erased = dataset(table.name, erases=person, output_facets={"lineagewatch_write": {"mode": "append"}})
        self.schedule("erase", [], [erased], set, write)

    def drop(self, table):
        if table.kind != "view":
            self.copy("drop", [], table, True, lifecycle="DROP")

    def restore(self, table):
        self.copy("restore", [table.name], self.tables["src"], False, dbt="incremental")

    def swap(self, table):
        target = self.random.choice(self.stored[1:] or [table])
        if table is target or {table.kind, target.kind} & {"view", "stream"}:
            return

        def write(seen, completed):
            if completed:
                target.rows, table.rows = table.rows, set()

        renamed = {"lifecycleStateChange": "RENAME", "previousIdentifier": identity(table.name, "wh")}
        self.schedule("rename", [], [dataset(target.name, lifecycleStateChange=renamed)], set, write)
