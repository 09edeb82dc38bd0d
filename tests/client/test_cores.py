"""Counting cores, on made-up cgroup trees."""

import os

import pytest
from click.testing import CliRunner

from quorumq.client.cli import work
from quorumq.client.cores import usable_cores


@pytest.fixture(autouse=True)
def _a_large_machine(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "top", "files", "cores"),
    [
        ("0::/", "/", {"v2/cpu.max": "250000 100000"}, 3),
        ("0::/", "/", {"v2/cpu.max": "1000 100000"}, 1),
        ("0::/", "/", {"v2/cpu.max": "max 100000"}, 16),
        ("0::/", "/", {"v2/cpu.max": "3200000 100000"}, 16),
        ("0::/a/b/c", "/", {"v2/a/cpu.max": "20000 10000", "v2/a/b/cpu.max": "50000 10000"}, 2),
        ("0::/a", "/", {"v2/other/cpu.max": "100000 100000"}, 16),
        ("3:cpu,cpuacct:/a\n2:cpuset:/b\n0::/", "/", v1("v1/a", "400000") | v1("v1", "-1"), 4),
        ("3:cpu,cpuacct:/docker/1f", "/docker/1f", v1("v1", "150000"), 2),
        ("3:cpu,cpuacct:/elsewhere", "/docker/1f", v1("v1", "150000"), 16),
    ],
)
def test_the_tightest_of_affinity_and_quotas_counts(tmp_path, groups, top, files, cores):
    mounts = (
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"21 20 0:30 {top} {tmp_path}/v1 rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
        f"22 20 0:31 {top} {tmp_path}/v2 rw - cgroup2 cgroup2 rw"
    )
    for name, text in (files | {"cgroup": groups, "mountinfo": mounts}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores


def test_without_cgroups_or_affinity_every_core_counts(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    assert usable_cores(tmp_path) == 64


def test_a_pool_is_sized_by_the_cores_that_it_may_use(monkeypatch):
    def end_with_the_maximum(minimum, maximum, *_):
        raise SystemExit(maximum)

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    monkeypatch.setattr(work, "Scaler", end_with_the_maximum)
    assert CliRunner().invoke(work.work, ["jobs", "tasks:handle"]).exit_code == 4
