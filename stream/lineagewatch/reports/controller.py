"""The controller, whom only the policy can name."""

from pydantic import BaseModel

from lineagewatch.reports.model import Stated, all_stated, stated_or_none
from lineagewatch.reports.snapshot.read import Snapshot


class Controller(BaseModel):
    name: Stated | None
    contact: Stated | None
    representative: Stated | None
    dpo: Stated | None
    joint_controllers: list[Stated]


def read_controller(snapshot: Snapshot) -> Controller:
    controller = snapshot.policy.controller
    return Controller(
        **{key: stated_or_none(value, "asserted") for key, value in controller if isinstance(value, str)},
        joint_controllers=all_stated(controller.joint_controllers, "asserted"),
    )
