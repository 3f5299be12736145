"""`lineagewatch topics`."""

from typing import Annotated

import typer

from lineagewatch.cli.kafka_options import (
    BrokersOption,
    ConfigOption,
    LineageTopicOption,
    PrefixOption,
    load_connection,
)
from lineagewatch.cli.options import new_app, terminal

app = new_app("The Kafka topics of an estate.")


@app.callback()
def _group() -> None:
    """Without a callback, Typer would make the one subcommand the command."""


@app.command()
def apply(
    brokers: BrokersOption = None,
    topic_prefix: PrefixOption = None,
    lineage_topic: LineageTopicOption = None,
    replication_factor: Annotated[
        int | None, typer.Option(metavar="N", help="Of new topics.", show_default="the broker's")
    ] = None,
    config: ConfigOption = None,
) -> None:
    """Create the missing topics, and check the others. No existing topic is altered."""
    from lineagewatch.runtime import topics

    connection = load_connection(
        config,
        brokers=brokers,
        topic_prefix=topic_prefix,
        lineage_topic=lineage_topic,
        replication_factor=replication_factor,
    )
    wanted, console = list(topics.manifest(connection).values()), terminal()
    with topics.reach(connection) as cluster:
        created = topics.create_missing(cluster, wanted)
        for topic in wanted:
            console.print(f"{'created' if topic.name in created else 'exists '} {topic.name}", soft_wrap=True)
        for warning in topics.inspect(cluster):
            terminal(stderr=True).print(f"Warning: {warning}", style="yellow", soft_wrap=True)
