import pytest

from faults import killing


@pytest.mark.timeout(300)
@pytest.mark.usefixtures("postgres")
def test_real_processes_are_killed_and_no_message_is_the_worse(tmp_path):
    tally = killing.run(tmp_path, 5000, seed=1)
    assert tally["accepted"] >= 5000
    assert tally["cuts of a link"]
    assert tally["lost"] == tally["repeated"] == tally["out of order"] == 0


def test_the_judge_notices_each_kind_of_harm():
    verdict = killing.judge({"0.1", "0.2", "0.3"}, ["0.2", "0.1", "0.1"], ["0.2", "0.2"])
    assert verdict == {"accepted": 3, "lost": 1, "repeated": 2, "out of order": 1}
