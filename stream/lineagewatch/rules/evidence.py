"""The evidence of an alert or a verdict, as it is published."""

from datetime import datetime

from pydantic import BaseModel

from lineagewatch.common.times import to_datetime
from lineagewatch.state.records import Sighting


class Evidence(BaseModel):
    """The run that shows something. A DatasetEvent and an operator have no job; a JobEvent has no run."""

    job: str | None
    run: str | None
    time: datetime

    @classmethod
    def of(cls, sighting: Sighting) -> "Evidence":
        time, job, run = sighting
        return cls(job=job or None, run=run or None, time=to_datetime(time))
