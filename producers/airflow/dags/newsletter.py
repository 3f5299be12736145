"""Two DAGs on files in $NEWSLETTER_DIR: subscribers.txt, and a copy for the mailing house."""

import os
import shutil
from pathlib import Path

from airflow.providers.openlineage.api import emit_dataset_lineage
from airflow.sdk import dag, task
from openlineage.client.event_v2 import InputDataset, OutputDataset
from openlineage.client.facet_v2 import lifecycle_state_change_dataset as lifecycle

from lineagewatch_emit import erasing

FOLDER = Path(os.environ["NEWSLETTER_DIR"])
SUBSCRIBERS, MAILING = FOLDER / "subscribers.txt", FOLDER / "mailing.txt"


# The provider sends a DAG's tags with each of its tasks.
@dag(schedule=None, tags=["purpose:newsletter", "legal_basis:consent"])
def newsletter():
    @task
    def export():
        # SQL and transfer operators report their datasets themselves. Python code has to say.
        overwrite = lifecycle.LifecycleStateChangeDatasetFacet(lifecycle.LifecycleStateChange.OVERWRITE)
        emit_dataset_lineage(
            inputs=[InputDataset("file", str(SUBSCRIBERS))],
            outputs=[OutputDataset("file", str(MAILING), facets={"lifecycleStateChange": overwrite})],
        )
        shutil.copy(SUBSCRIBERS, MAILING)

    export()


# The provider copies a run's parameters into its events, so pass the ticket's number and look the person up.
@dag(schedule=None, params={"request_id": ""})
def erase_subscriber():
    @task
    def erase(params):
        address = (FOLDER / "requests" / params["request_id"]).read_text().strip()
        with erasing(params["request_id"], SUBSCRIBERS):
            lines = SUBSCRIBERS.read_text().splitlines()
            SUBSCRIBERS.write_text("".join(f"{line}\n" for line in lines if line != address))

    erase()


newsletter()
erase_subscriber()
