"""`lineagewatch archive`."""

from typing import Annotated

import typer

from lineagewatch.cli.kafka_options import Estate
from lineagewatch.cli.options import grouped, new_app
from lineagewatch.cli.printing import write
from lineagewatch.common.errors import UserError
from lineagewatch.common.text import counted
from lineagewatch.common.times import format_time

app = new_app("The checkpoints and the archived facts of an estate.")


@app.command()
@grouped
def verify(
    estate: Estate,
    archive: Annotated[str | None, typer.Option(metavar="DIR|URL", help="As the monitors have it.")] = None,
) -> None:
    """List the checkpoints, and read every file back. Exits 1 if one is missing or damaged, and 2 on an error."""
    from lineagewatch.kafka import topics
    from lineagewatch.kafka.archive import Archive, reach, topic_place
    from lineagewatch.kafka.broker import open_log
    from lineagewatch.kafka.cluster import PartitionKey
    from lineagewatch.state.checkpoints import Checkpoints

    connection = estate.connection(archive=archive)
    kafka, facts = open_log(connection), connection.facts_topic
    topics.require(connection, facts)
    if (place := topic_place(kafka, kafka.topic_id(facts))) is None:
        raise UserError("give --archive, or set LINEAGEWATCH_ARCHIVE")
    with topics.reach(connection) as cluster:
        [first] = cluster.starts([PartitionKey(facts, 0)]).values()
    checkpoints, archived = Checkpoints(place), Archive(kafka, place)
    problems = [*checkpoints.problems(), *archived.problems(first)]
    for one in checkpoints.all(on_damage=lambda _: None):
        size = sum(file.size for file in one.listed())
        write(f"checkpoint {one.number}  {format_time(one.time)}  offset {one.offset:,}  {size / 2**20:,.1f} MiB")
    write(f"{place.url()} has the facts before offset {reach(archived.segments(), 0):,}, and the topic from {first:,}.")
    for problem in problems:
        write(str(problem))
    write(f"Found {counted(len(problems), 'problem')}." if problems else "Every file is whole.")
    raise typer.Exit(1 if problems else 0)
