"""What is the same in each cloud, on its emulator, and what no emulator has, on a server with recorded shapes."""

import gzip
import json
import logging
import os
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.io.pyarrow import PyArrowFileIO

from lineagewatch.events.names import canonical, dataset_name
from lineagewatch_emit import TableError
from lineagewatch_emit.stores import open_store
from lineagewatch_emit.tables import buckets
from lineagewatch_emit.tables.buckets import ARCHIVED, SOFT_DELETED
from lineagewatch_emit.tables.finder import TableInspector
from lineagewatch_emit.tables.locations import shown
from tests.interop.stores.buckets import S3, connection_string, plant
from tests.producers.stores.seeking import ANN, recipes, seen
from tests.producers.support import serving

CONTAINER = "abfss://lake@shop.dfs.core.windows.net"
PEOPLE = pa.table({"customer_id": [6, 7, 8], "email": ["al@example.org", ANN, "bo@example.org"]})
HEADINGS = {"s3": "S3", "gs": "Google Cloud Storage", "abfss": "Azure"}


@pytest.fixture(params=["s3", *(pytest.param(own, marks=pytest.mark.interop) for own in ("gcs", "azure"))])
def cloud(request, monkeypatch):
    monkeypatch.setattr(buckets, "PAGE", 2)
    client = request.getfixturevalue(request.param)
    return S3(client, request.getfixturevalue("bucket")) if request.param == "s3" else client


def upload(cloud, folder):
    for file in Path(folder).rglob("*.*"):
        if file.is_file():
            cloud.put(str(file), file.read_bytes())


def test_old_versions_are_found_past_the_first_page_and_the_recipe_removes_them(cloud):
    for number in range(2):
        cloud.put(f"a/{number}.txt", b"nobody")
    plant(cloud, ANN)
    cloud.put("z/last.txt", ANN.encode())
    others = {"a": set(), "z": {"address in rows"}}
    assert seen(cloud.url) == others | {
        "exports/leads.csv": {"address in object_versions", "number in object_versions"}
    }
    if not cloud.url.startswith("abfss"):  # Snapshots go with their blob.
        cloud.put(f"exports/{ANN}.txt", ANN.encode())
        cloud.delete(f"exports/{ANN}.txt")
        assert seen(cloud.url)["exports"] == {"address in object_versions", "address in names"}
    (recipe,) = recipes(f"Versions in {HEADINGS[cloud.url.partition(':')[0]]}")
    exec(recipe, {"bucket": cloud.name, "prefix": "exports/"})
    assert seen(cloud.url) == others | {"exports/leads.csv": set()}


def test_a_large_object_that_is_served_as_gzip_is_read_to_its_end(cloud):
    cloud.put("logs/app.log", gzip.compress(os.urandom(2**21).hex().encode() + f" {ANN}\n".encode(), 1), "gzip")
    assert seen(cloud.url) == {"logs/app.log": {"address in rows"}}


def test_a_delta_table_is_read_by_its_log(cloud):
    write_deltalake("t", PEOPLE)
    DeltaTable("t").create_checkpoint()
    write_deltalake("t", PEOPLE.take([0, 2]), mode="overwrite")
    upload(cloud, "t")
    assert seen(cloud.url) == {"t": {"address in old_files", "number in old_files"}}
    assert TableInspector().inspect(f"{cloud.url}/t")[1].format == "delta"


def test_an_iceberg_table_is_read_by_its_metadata(cloud, catalog, monkeypatch):
    with monkeypatch.context() as patch:  # Write it on disk, with the bucket's URLs in its metadata.
        local = str(Path.cwd())
        to_disk = staticmethod(lambda url, _=None: ("file", "", url.replace(cloud.url, local)))
        patch.setattr(PyArrowFileIO, "parse_location", to_disk)
        catalog.properties["py-io-impl"] = "pyiceberg.io.pyarrow.PyArrowFileIO"
        table = catalog.create_table("crm.customers", PEOPLE.schema, location=f"{cloud.url}/t")
        table.append(PEOPLE)
        table.delete("customer_id = 7")
    upload(cloud, "t")
    assert seen(cloud.url) == {"t": {"address in old_files", "number in old_files"}}
    assert TableInspector().inspect(f"{cloud.url}/t")[1].format == "iceberg"


@pytest.mark.parametrize(
    ("given", "namespace"),
    [
        ("gcs://lake/raw/", "gs://lake"),
        ("abfs://lake@shop.dfs.core.windows.net/raw", CONTAINER),
        ("wasbs://lake@shop.blob.core.windows.net/raw", "wasbs://lake@shop.dfs.core.windows.net"),
    ],
)
def test_a_bucket_has_the_name_that_events_give_it(given, namespace):
    assert dataset_name(*open_store(given).name)[0] == canonical(f"{namespace}/raw")
    assert shown(given) == given


@pytest.mark.parametrize("given", ["abfss://lake/raw", f"{CONTAINER}/raw?sv=1&sig=secret", "abfss://lake@shop.invalid"])
def test_a_container_needs_an_account_in_azure_and_no_signature(given):
    with pytest.raises(TableError, match="name the container as in"):
        open_store(given).datasets()
    assert "secret" not in shown(given)


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "lineagewatch_emit.tables.buckets.gcs", raising=False)
    monkeypatch.setitem(sys.modules, "google.cloud.storage", None)
    with pytest.raises(TableError, match=r"producers\[gcs\]"):
        open_store("gs://lake").datasets()


@pytest.fixture
def answering(monkeypatch):
    """Call it with a function from a request's path and query to a status, a body and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status, body, headers = server.answer(url.path, dict(parse_qsl(url.query)))
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    with serving(Handler) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection_string(server.url))
        yield lambda answer: setattr(server, "answer", answer)


def google_error(status, message):
    return status, json.dumps({"error": {"code": status, "message": message}}), {}


SOFT = {"name": f"users/{ANN}.csv", "size": "9", "generation": "1", "softDeleteTime": "2026-03-01T00:00:00.000Z"}
REFUSED = "unread: its soft-deleted objects cannot be listed: the request was refused as invalid"


@pytest.mark.parametrize(
    ("deleted", "expected"),
    [
        ((200, json.dumps({"items": [SOFT]}), {}), {"users": {"address in names", f"unread: {SOFT_DELETED}"}}),
        (google_error(400, "Soft delete policy is required to list soft-deleted versions"), {}),
        (google_error(400, "Something else"), {"": {REFUSED}}),
    ],
)
def test_googles_soft_deleted_objects_are_unread_also_after_an_empty_page(answering, deleted, expected):
    def answer(_, query):
        if "pageToken" not in query:
            return 200, '{"nextPageToken": "next"}', {}
        return deleted if "softDeleted" in query else (200, "{}", {})

    answering(answer)
    assert seen("gs://lake") == expected


def blob(name, size=0, beside=""):
    properties = "<Last-Modified>Sun, 01 Mar 2026 00:00:00 GMT</Last-Modified><Etag>1</Etag>"
    properties += f"<Content-Length>{size}</Content-Length><BlobType>BlockBlob</BlobType>"
    return f"<Blob><Name>{name}</Name>{beside}<Properties>{properties}</Properties></Blob>"


def page(*blobs, marker=""):
    body = f"<EnumerationResults><Blobs>{''.join(blobs)}</Blobs><NextMarker>{marker}</NextMarker></EnumerationResults>"
    return 200, body, {"Content-Type": "application/xml"}


def azure_error(status, code):
    return status, "", {"x-ms-error-code": code}


def test_azures_versions_are_read_and_its_soft_deleted_and_archived_blobs_are_unread(answering, caplog):
    def answer(path, query):
        if path.endswith("cold.csv"):
            return azure_error(409, "BlobArchived")
        if path.endswith("leads.csv"):
            body = {"1": ANN, None: "bo@example.org "}[query.get("versionid")]
            return 206, body, {"Content-Range": "bytes 0-14/15", "x-ms-blob-type": "BlockBlob"}
        if "showonly" in query:
            return azure_error(400, "InvalidQueryParameterValue")
        assert {"versions", "snapshots", "deleted"} < set(query["include"].split(","))
        if "marker" not in query:
            return page(marker="next")
        return page(
            blob("cold.csv", 9),
            blob("leads.csv", 15, "<VersionId>1</VersionId>"),
            blob("leads.csv", 15, "<VersionId>2</VersionId><IsCurrentVersion>true</IsCurrentVersion>"),
            blob(f"users/{ANN}.csv", 9, "<Deleted>true</Deleted>"),
        )

    answering(answer)
    caplog.set_level(logging.INFO)
    assert seen(CONTAINER) == {
        "cold.csv": {f"unread: {ARCHIVED}"},
        "leads.csv": {"address in object_versions"},
        "users": {"address in names", f"unread: {SOFT_DELETED}"},
    }
    assert "leads.csv" not in caplog.text


HIDDEN = {"unread: its old and deleted blobs cannot be listed: give the role Storage Blob Data Reader"}


@pytest.mark.parametrize(
    ("deleted", "expected"),
    [
        (page(), {}),
        (page(blob("raw/orders", 0, "<Deleted>true</Deleted>")), {"raw": {f"unread: {SOFT_DELETED}"}}),
        (azure_error(403, "AuthorizationPermissionMismatch"), {"": HIDDEN}),
        (azure_error(400, "InvalidQueryParameterValue"), {"": HIDDEN}),
    ],
)
def test_a_hierarchical_namespace_has_folders_and_deleted_paths_and_no_versions(answering, deleted, expected):
    def answer(_, query):
        if "versions" in query.get("include", ""):
            return azure_error(409, "FeatureNotYetSupportedForHierarchicalNamespaceAccounts")
        folder = blob("raw", 0, "<Metadata><hdi_isfolder>true</hdi_isfolder></Metadata>")
        return deleted if "showonly" in query else page(folder)

    answering(answer)
    assert seen(CONTAINER) == expected


def test_snapshots_are_read_in_an_account_without_versions(answering):
    def answer(path, query):
        if path.endswith("leads.csv"):
            return 206, ANN, {"Content-Range": "bytes 0-14/15", "x-ms-blob-type": "BlockBlob"}
        if "versions" in (wanted := query.get("include", "")):
            return azure_error(409, "FeatureNotYetSupportedForHierarchicalNamespaceAccounts")
        return page(*[blob("leads.csv", 15, "<Snapshot>2026-03-01T00:00:00Z</Snapshot>")] * ("snapshots" in wanted))

    answering(answer)
    assert seen(CONTAINER) == {"leads.csv": {"address in object_versions"}}


@pytest.mark.parametrize("given", ["gs://lake", CONTAINER])
def test_a_listing_that_fails_on_its_second_page_is_an_error(answering, given):
    first = (200, '{"nextPageToken": "next"}', {}) if given == "gs://lake" else page(marker="next")
    answering(lambda _, query: google_error(403, ANN) if query.keys() & {"pageToken", "marker"} else first)
    with pytest.raises(TableError, match="answered 403") as raised:
        seen(given)
    assert ANN not in str(raised.value)
