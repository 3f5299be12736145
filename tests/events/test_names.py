import pytest

from lineagewatch.events.names import canonical, dataset_name, job_name


@pytest.mark.parametrize(
    ("namespace", "name", "shown"),
    [
        ("S3A://Lake", "/crm/Key/", "s3://lake/crm/Key"),
        ("s3n://lake/crm", "a", "s3://lake/crm/a"),
        ("s3://lake", "/", "s3://lake"),
        ("file", "/x/y.csv", "file://localhost/x/y.csv"),
        ("file:", "x/y.csv", "file://localhost/x/y.csv"),
        ("FILE://", "x/y.csv", "file://localhost/x/y.csv"),
        ("file:/x", "y.csv", "file://localhost/x/y.csv"),
        ("files", "y.csv", "files/y.csv"),
        ("postgres://DB", "app.T", "postgres://db:5432/app.T"),
        ("postgres://me:secret@db", "t", "postgres://db:5432/t"),
        ("postgres://[::1]", "t", "postgres://[::1]:5432/t"),
        ("mysql://db:3307", "t", "mysql://db:3307/t"),
        ("kafka://one,two:9093", "t", "kafka://one:9092,two:9093/t"),
        ("abfss://box@account.dfs.core.windows.net", "t", "abfss://box@account.dfs.core.windows.net/t"),
        ("snowflake://Org-Acct", 'db."s".t', "snowflake://org-acct/DB.S.T"),
        ("hive://meta:9083", "CRM.A", "hive://meta:9083/crm.a"),
        ("Warehouse", "T", "Warehouse/T"),
        ("wh", "a=b", "wh/a=b"),
        ("wh", "a\x00\x1b[2Jb", "wh/a\\x00\\x1b[2Jb"),
    ],
)
def test_spellings_are_shown_as_one(namespace, name, shown):
    assert dataset_name(namespace, name) == (shown, False)
    assert canonical(shown) == shown


def test_partition_folders_belong_to_their_table():
    assert dataset_name("s3://lake", "ev/year=2026/day=1/") == ("s3://lake/ev", True)
    assert dataset_name("s3://lake", "day=1") == ("s3://lake", True)
    assert dataset_name("s3://lake", "day=1/export.csv") == ("s3://lake/day=1/export.csv", False)


def test_people_may_write_any_spelling():
    assert canonical("file:///x/y.csv") == canonical("file/x/y.csv") == "file://localhost/x/y.csv"
    assert canonical("S3A://Lake/ev/day=1") == "s3://lake/ev"


def test_job_names_keep_their_spelling():
    assert job_name("Etl", "/Load") == "Etl//Load"
