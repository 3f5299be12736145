import pytest

from lineagewatch.common.times import HOUR
from lineagewatch.service.policy_file import PolicyFile


@pytest.fixture
def path(tmp_path):
    (tmp_path / "policy.yaml").write_text("grace: 1h")
    return tmp_path / "policy.yaml"


def grace_after_looking(file, clock, times=2):
    for _ in range(times):
        clock.advance(1)
        file.reload()
    return file.policy.grace / HOUR


def test_a_change_counts_once_the_file_is_at_rest(path, clock):
    file = PolicyFile(path, clock)
    path.write_text("grace: 2h")
    assert grace_after_looking(file, clock, times=1) == 1
    assert grace_after_looking(file, clock, times=1) == 2


@pytest.mark.parametrize("text", ["grace: soon", "", None])
def test_a_bad_an_empty_and_a_missing_file_keep_the_old_policy(path, clock, text):
    file = PolicyFile(path, clock)
    path.unlink() if text is None else path.write_text(text)
    assert grace_after_looking(file, clock) == 1
    assert str(path) in file.error

    path.write_text("grace: 1h")
    assert grace_after_looking(file, clock) == 1
    assert file.error is None
