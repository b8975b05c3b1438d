import os

import boto3
import distributed
import pytest
from moto.server import ThreadedMotoServer

import regretless as rl
from regretless.analysis.example import shop_test
from regretless.tables import read_table

COLUMNS = {"action": "offer", "reward": "bought", "randomized": True}
pytestmark = pytest.mark.xdist_group("storage")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A local folder, with a copy at s3://logs/shop.parquet on a stand-in server."""
    folder = tmp_path_factory.mktemp("storage") / "shop.parquet"
    for day, part in enumerate(shop_test(1500).iter_slices(500)):
        (folder / f"day={day}").mkdir(parents=True)
        part.write_parquet(folder / f"day={day}" / "part 0.parquet")
    (folder / "_temporary").mkdir()
    (folder / "_temporary" / "unfinished.parquet").write_text("PAR1")
    (folder / "_SUCCESS").write_text("done")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        store = boto3.client("s3", endpoint_url=settings["AWS_ENDPOINT_URL"])
        store.create_bucket(Bucket="logs")
        for file in filter(os.path.isfile, folder.rglob("*")):
            key = file.relative_to(folder.parent).as_posix()
            store.put_object(Bucket="logs", Key=key, Body=file.read_bytes())
        part = next(folder.rglob("part*")).read_bytes()
        for key in ["lake/day=1/a.parquet", "lake/_delta_log/0.json", "athena/é/query_1"]:
            store.put_object(Bucket="logs", Key=key, Body=b"{}" if "json" in key else part)
        yield folder
    server.stop()


def answer(source, **options):
    return rl.evaluate(rl.read_log(source, **COLUMNS, **options), "gift").to_dict()


@pytest.mark.parametrize("end", ["", "/", "/day=*/*.parquet", "/day=1/part 0.parquet"])
def test_a_bucket_reads_as_a_local_folder_does(folder, end):
    assert answer(f"s3://logs/shop.parquet{end}") == answer(f"{folder}{end}")


def test_folder_names_are_columns(folder):
    assert read_table("s3://logs/shop.parquet").equals(read_table(folder))
    log = rl.read_log("s3://logs/shop.parquet", **COLUMNS, context=["day"])
    assert [set(rows.table["day"]) for rows in log.chunks()] == [{0}, {1}, {2}]


def test_files_need_no_extension(folder):
    assert len(read_table("s3://logs/athena")) == 500


@pytest.mark.slow
def test_workers_read_the_bucket(folder):
    with distributed.LocalCluster(
        n_workers=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        there = answer("s3://logs/shop.parquet", cluster=cluster.scheduler_address)
    assert there == answer(folder)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("s3://logs/absent", "no Parquet file"),
        ("s3://logs/log.csv", "download other formats"),
        ("s3://logs/absent.parquet", "absent.parquet.*(not found|404)"),
        ("s3://logs/lake", "Delta Lake"),
        ("s3://logs/lake/day=1/*.parquet", "Delta Lake"),
        ("s3://absent/log", "check the address"),
    ],
)
def test_what_is_not_there(folder, source, cause):
    with pytest.raises(rl.InputError, match=cause):
        answer(source)
