"""Checkpoints and the archive in Azurite. fake-gcs-server takes no upload by the XML API, which obstore uses."""

import pytest

from tests.checkpoints.conftest import folder, new_replica  # noqa: F401
from tests.checkpoints.support import use_as_archive
from tests.interop.stores.buckets import ACCOUNT, KEY, azure, azurite  # noqa: F401
from tests.producers.tables.conftest import no_cloud  # noqa: F401

pytestmark = pytest.mark.interop


def test_an_azure_container_serves_as_a_folder_does(request, log, monkeypatch):
    get = request.getfixturevalue
    variables = {"ACCOUNT_NAME": ACCOUNT, "ACCOUNT_KEY": KEY, "ENDPOINT": f"{get('azurite')}/{ACCOUNT}"}
    for name, value in variables.items():
        monkeypatch.setenv(f"AZURE_STORAGE_{name}", value)
    monkeypatch.setenv("AZURE_ALLOW_HTTP", "true")
    use_as_archive(f"az://{get('azure').name}/some", log, get("new_replica"))
