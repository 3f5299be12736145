import json
import random
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from io import BytesIO
from zipfile import ZipFile

import pytest
from pyhanko.pdf_utils.reader import PdfFileReader
from pyhanko.sign.validation import validate_pdf_signature
from pyhanko.sign.validation.settings import KeyUsageConstraints
from pyhanko_certvalidator import ValidationContext

from lineagewatch.common.errors import UserError
from lineagewatch.reports.bundle import COMMENT_SIZE, SigningSettings, archive_comment
from lineagewatch.reports.bundle.signatures import SigningKey, check_signature, read_certificates
from lineagewatch.reports.bundle.verify import verify_bundle
from lineagewatch.reports.words import Words
from lineagewatch.view import BEING_CORRECTED
from tests.corrections.support import stale_copy
from tests.reports.keys import make_key, openssl, time_stamp_server
from tests.reports.support import SAMPLES, command, snapshot_of
from tests.support.events import erase, rebuild
from tests.support.programs import ROOT
from tests.web.support import as_user, site, token_of

MANUAL = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tasks/report-to-an-auditor.md").read_text(), re.DOTALL)
DOSSIER = "dossiers/erasure-REQ-1.pdf"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    subprocess.run(next(lines for lines in MANUAL if "openssl req" in lines), shell=True, cwd=folder, check=True)
    make_key(folder, "impostor", "-subj", "/O=Example GmbH/CN=Privacy office")
    return folder


@pytest.fixture(scope="module")
def server(keys):
    with time_stamp_server(keys) as url:
        yield url


def export(snapshot, out, *options):
    command("export", "bundle", "--from", snapshot.path, "--out", out, *options)
    return out


def key(keys, name="signer"):
    return "--signing-key", keys / f"{name}.key", "--signing-certificate", keys / f"{name}.pem"


def signing_key(path, **settings):
    return SigningKey(path, SigningSettings(signing_key=path, **settings))


@pytest.fixture(scope="module")
def signed(shop, keys, server):
    return export(shop, keys / "audit.zip", *key(keys), "--timestamp-url", server)


def members(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, files):
    """Pack as somebody would who knows of the archive's comment."""
    with ZipFile(path, "w") as archive:
        archive.comment = bytes(COMMENT_SIZE)
        for name, content in files:
            archive.writestr(name, content)
    path.write_bytes(path.read_bytes()[:-COMMENT_SIZE] + archive_comment(path))
    return path


def rehashed(files, **manifest):
    """Return the files with new hashes, and without signature and stamp."""
    files = {name: content for name, content in files.items() if not name.startswith("SHA256SUMS")}
    files["manifest.json"] = json.dumps(json.loads(files["manifest.json"]) | manifest).encode()
    sums = "".join(f"{sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
    return files | {"SHA256SUMS": sums.encode()}


def faults(path, *trusted):
    return " ".join(verify_bundle(path, Words(), *([one] for one in trusted)).faults)


def standard_tools_accept(bundle, keys, folder):
    shutil.copy(bundle, folder / "audit.zip")
    for name in ("signer.pem", "tsa.pem"):
        shutil.copy(keys / name, folder)
    (block,) = (lines for lines in MANUAL if "sha256sum" in lines)
    lines = block if shutil.which("pdfsig") else block.partition("pdfsig")[0]
    return subprocess.run(["sh", "-ec", lines.replace(" && ", "\n")], cwd=folder).returncode == 0


def test_the_manual_s_commands_accept_a_signed_bundle(signed, keys, tmp_path, monkeypatch):
    assert standard_tools_accept(signed, keys, tmp_path)
    monkeypatch.chdir(tmp_path)
    said = command(*next(lines for lines in MANUAL if "--trust-time" in lines).split()[1:]).output
    assert said.startswith("Intact and signed.") and "Privacy office" in said and "The signature existed at" in said
    assert "revoked" in said.partition("Not established")[2]


def test_a_bundle_of_format_1_stays_valid_by_its_time_stamp():
    """Its certificates were valid for a month. A sample is never made anew."""
    trusted = [SAMPLES / "bundle-1.pem"]
    result = verify_bundle(SAMPLES / "bundle-1.zip", Words(), trusted, trusted)
    assert (result.faults, result.signer_trusted, result.time_trusted) == ([], True, True)


def test_while_a_monitor_is_corrected_a_dossier_is_marked_and_no_bundle_is_signed(keys, exports_in_process):
    signing = {"signing_key": keys / "signer.key", "signing_certificate": keys / "signer.pem"}
    with site([*stale_copy(), *rebuild("copy", -1, "customers")], **signing) as client:
        before = client.get("/api/v1/exports/erasure?id=R1&format=md").text
        client.monitor.waiting_for = f"{BEING_CORRECTED} (waiting for Kafka)"
        dossier = client.get("/api/v1/exports/erasure?id=R1&format=md").text
        refusal = client.get("/api/v1/exports/bundle?format=md")
    assert "Complete:" in before and "Place and date" in before
    assert "do not sign it" in dossier and "Complete:" not in dossier and "Place and date" not in dossier
    assert "being corrected, so nothing is signed" in refusal.json()["detail"]


def test_a_monitor_signs_the_bundles_that_it_serves(keys, tmp_path):
    openssl(keys, "pkey", "-in", "signer.key", "-aes256", "-passout", "pass:sesame", "-out", "locked.key")
    signing = {"signing_key": keys / "locked.key", "signing_certificate": keys / "signer.pem"}
    events = [*erase("R1", 1, "people"), *erase("R2", 1, "people")]
    with site(events, signing_password="sesame", token=token_of("vera"), **signing) as client:
        assert "It is signed with" in client.get("/exports", headers=as_user("vera")).text
        answer = client.get("/api/v1/exports/bundle?id=R2%0D%0A&format=md&lang=de&as_of=", headers=as_user("vera"))
    assert re.search(r'"bundle-[\d-]+-de\.zip"', answer.headers["content-disposition"])
    (path := tmp_path / "served.zip").write_bytes(answer.content)
    result = verify_bundle(path, Words(), [keys / "signer.pem"])
    assert (result.signer_trusted, list(result.manifest.dossiers), result.manifest.requests) == (True, ["R2"], 2)
    assert "für 1 der 2 Anträge" in members(path)["README.txt"].decode()


def test_each_pdf_has_a_pades_signature_with_a_time_stamp(signed, keys):
    trust = ValidationContext(read_certificates([keys / "signer.pem", keys / "tsa.pem"]))
    for name in ("record.pdf", "register.pdf", DOSSIER):
        [signature] = PdfFileReader(BytesIO(members(signed)[name])).embedded_signatures
        status = validate_pdf_signature(signature, trust, key_usage_settings=KeyUsageConstraints(set()))
        assert signature.sig_object["/SubFilter"] == "/ETSI.CAdES.detached"
        assert status.bottom_line and status.timestamp_validity.trusted and status.coverage.name == "ENTIRE_FILE"


def test_every_document_has_the_hash_of_the_snapshot_beside_it(tmp_path):
    ids = ["R/1", "r-1", "../..", *(f"R{number}" for number in range(9))]
    events = [*rebuild("mart", 0, "people"), *(event for one in ids for event in erase(one, 1, "people"))]
    with snapshot_of(events) as snapshot:
        files = members(export(snapshot, tmp_path / "all.zip", "--format", "md"))
        with pytest.raises(UserError, match="no erasure is known as 'R99'"):
            export(snapshot, tmp_path / "none.zip", "R1", "R99")
    dossiers = json.loads(files["manifest.json"])["dossiers"]
    assert {json.loads(files[f"{stem}.json"])["erasure"]["id"]: stem for stem in dossiers.values()} == dossiers
    assert sorted(dossiers) == sorted(ids) and len({name.lower() for name in files}) == len(files)
    stems = ("record", "register", *dossiers.values())
    [content_hash] = {json.loads(files[f"{stem}.json"])["scope"]["content_hash"] for stem in stems}
    for stem in ("record", *dossiers.values()):
        assert sha256(files[f"{stem}.statement.json"]).hexdigest().encode() in files[f"{stem}.md"]
    (tmp_path / "snapshot.duckdb").write_bytes(files["snapshot.duckdb"])
    command("export", "verify", tmp_path / "snapshot.duckdb", "--expect", content_hash)
    assert not (tmp_path / "none.zip").exists()


def test_one_changed_byte_fails_wherever_it_is(signed, tmp_path):
    content, chance = signed.read_bytes(), random.Random(1)
    with ZipFile(signed) as archive:
        headers = [member.header_offset + chance.randrange(40) for member in archive.infolist()]
    for place in [*headers, *chance.sample(range(len(content)), 10), *chance.sample(range(-900, 0), 20), -1]:
        changed = bytearray(content)
        changed[place] ^= 1 << chance.randrange(8)
        (tmp_path / "changed.zip").write_bytes(changed)
        assert faults(tmp_path / "changed.zip"), place
    for changed in (content + b"\0", b"\0" + content, content[:-1], b""):
        (tmp_path / "changed.zip").write_bytes(changed)
        assert command("bundle", "verify", tmp_path / "changed.zip", code=1).output.startswith("FAILED")


def without(files, *names):
    return [(name, content) for name, content in files.items() if name not in names]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda files: (files | {DOSSIER: files[DOSSIER] + b" "}).items(), f"{DOSSIER} was changed"),
        (lambda files: (files | {"dossiers/more.pdf": b""}).items(), "dossiers/more.pdf does not belong"),
        (lambda files: without(files, DOSSIER), f"{DOSSIER} is missing"),
        (lambda files: [*without(files, DOSSIER), ("x.pdf", files[DOSSIER])], "is missing. x.pdf does not belong"),
        (lambda files: [(DOSSIER, b"forged"), *files.items()], "more than once"),
        (lambda files: without(files, "SHA256SUMS.p7s"), "SHA256SUMS.p7s is missing"),
        (lambda files: without(files, "SHA256SUMS.tst"), "SHA256SUMS.tst is missing"),
        (lambda files: without(files, "SHA256SUMS"), "SHA256SUMS is missing"),
        (lambda files: (files | rehashed(files | {DOSSIER: b"forged"})).items(), "signature does not fit"),
        (lambda files: (files | {"SHA256SUMS.p7s": b"junk"}).items(), "signature does not fit"),
        (lambda files: (files | {"SHA256SUMS.tst": files["SHA256SUMS.p7s"]}).items(), "time stamp does not fit"),
    ],
)
def test_a_changed_set_of_files_fails(signed, keys, tmp_path, change, fault):
    changed = packed(tmp_path / "changed.zip", change(members(signed)))
    assert fault in faults(changed)
    assert not standard_tools_accept(changed, keys, tmp_path)


def test_a_bundle_without_its_signature_is_called_unsigned_and_fails_where_one_is_expected(signed, keys, tmp_path):
    files = rehashed(members(signed) | {DOSSIER: b"forged"}, signed=False, time_stamped=False)
    stripped = packed(tmp_path / "stripped.zip", files.items())
    said = command("bundle", "verify", stripped).output
    assert said.startswith("Intact, but not signed.") and "anybody could have changed" in said
    assert command("bundle", "verify", stripped, "--lang", "de").output.startswith("Unversehrt, aber nicht signiert.")
    assert faults(stripped, keys / "signer.pem") == "A signature was expected, and the bundle has none."


def test_another_key_with_the_same_name_is_not_trusted(signed, keys, tmp_path):
    files = rehashed(members(signed) | {DOSSIER: b"forged"}, time_stamped=False)
    impostor = signing_key(keys / "impostor.key", signing_certificate=keys / "impostor.pem")
    forged = packed(
        tmp_path / "forged.zip", [*files.items(), ("SHA256SUMS.p7s", impostor.signature(files["SHA256SUMS"]))]
    )
    said = command("bundle", "verify", forged).output
    assert said.startswith("Intact, but its signer was not checked.") and "no time stamp" in said
    assert "no trusted and valid certificate" in faults(forged, keys / "signer.pem")
    assert "A time stamp was expected" in faults(forged, keys / "impostor.pem", keys / "tsa.pem")


def test_trust_in_the_signer_and_in_the_time_are_apart(signed, keys):
    result = verify_bundle(signed, Words(), [keys / "signer.pem"])
    assert (result.signer_trusted, result.time_trusted) == (True, False) and "not checked" in result.not_established[0]
    assert faults(signed, keys / "tsa.pem", keys / "signer.pem").count("for whom no trusted") == 2
    with pytest.raises(UserError, match=r"signer\.key holds no certificate"):
        faults(signed, keys / "signer.key")


def test_an_issued_key_in_pkcs12_is_trusted_by_its_issuer_or_itself_while_it_is_valid(keys):
    make_key(keys, "issuer")
    make_key(keys, "issued", "-CA", "issuer.pem", "-CAkey", "issuer.key", "-days", "2", kind=["rsa:2048"])
    files = ("-inkey", "issued.key", "-in", "issued.pem", "-certfile", "issuer.pem", "-out", "issued.p12")
    openssl(keys, "pkcs12", "-export", *files, "-passout", "pass:sésame")
    signature = signing_key(keys / "issued.p12", signing_password="sésame").signature(b"sums")

    def trusts(name, days=0):
        at = datetime.now(UTC) + timedelta(days)
        return check_signature(signature, b"sums", read_certificates([keys / f"{name}.pem"]), at).trusted

    assert [trusts("issuer"), trusts("issued"), trusts("signer")] == [True, True, False]
    assert [trusts("issuer", days=3), trusts("issued", days=3)] == [False, False]
    with pytest.raises(UserError, match="opens without a password"):
        signing_key(keys / "issued.p12")


def test_one_file_may_hold_key_and_certificate_as_an_editor_saves_them(keys):
    text = (keys / "signer.key").read_text() + (keys / "signer.pem").read_text()
    (both := keys / "both.pem").write_text(text, "utf-8-sig", newline="\r\n")
    assert check_signature(signing_key(both).signature(b"sums"), b"sums", read_certificates([both]), None).trusted


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("--signing-key signer.key", "no certificate belongs to the key"),
        ("--signing-key signer.key --signing-certificate impostor.pem", "no certificate belongs to the key"),
        ("--signing-key signer.pem", "is no private key"),
        ("--signing-key lost.key", "cannot read lost.key"),
        ("--timestamp-url {url}", "need a signing_key"),
        ("--signing-key signer.key --signing-certificate signer.pem --timestamp-url {url}/down", "no time stamp.*503"),
        ("--signing-key signer.key --signing-certificate signer.pem --timestamp-url {url}/garbled", "no time stamp"),
    ],
)
def test_no_bundle_is_written_that_cannot_be_signed_as_asked(shop, keys, server, monkeypatch, options, problem):
    monkeypatch.chdir(keys)
    with pytest.raises(UserError, match=problem):
        export(shop, "refused.zip", *options.format(url=server).split())
    assert not (keys / "refused.zip").exists()
