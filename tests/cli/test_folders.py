"""One process at a time in a folder, and what a run needs to know of its machine."""

import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest

from bayes_egm.cli.main import main
from bayes_egm.memory import cgroup_limits
from bayes_egm.samplers.checkpoint import Checkpoints, fingerprint, same_part

HOLDER = """
import sys
from bayes_egm.results.folder import held_folder
with held_folder(sys.argv[1]):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def data(tmp_path):
    rows = np.random.default_rng(0).integers(2, size=(80, 3))
    pd.DataFrame(rows).add_prefix("q").to_csv(tmp_path / "a.csv", index=False)
    return str(tmp_path / "a.csv")


def test_a_live_folder_is_refused_and_a_killed_process_gives_it_up(data, tmp_path, capsys):
    folder = str(tmp_path / "run")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, folder], **pipes) as holder:
        holder.stdout.readline()
        for verb, *flags in (["fit"], ["fit", "--force"], ["sample"], ["sample", "--resume"]):
            assert main([verb, "ising", data, "-o", folder, *flags]) == 2
            assert "Another run is writing" in capsys.readouterr().err
        holder.kill()
    assert main(["fit", "ising", data, "-o", folder]) == 0
    assert not list((tmp_path / "run").glob(".*"))


def test_a_refused_command_leaves_no_folder(data, tmp_path):
    place = tmp_path / "new" / "run"
    assert main(["fit", "no_such_family", data, "-o", str(place)]) == 2
    assert main(["simulate", data, "-n", "5", "-o", str(place / "rows.csv")]) == 2
    assert not place.parent.exists()


@pytest.mark.parametrize("size", [0, 3, 100, -1])
def test_a_damaged_checkpoint_is_made_again_with_all_after_it(tmp_path, size):
    def blocks(offset):
        checkpoints, structure = Checkpoints(tmp_path), jax.tree.structure(0)
        return [checkpoints.block(partial(np.array, at + offset), structure) for at in range(3)]

    blocks(0)
    path = tmp_path / "000001.npz"
    path.write_bytes(path.read_bytes()[:size])
    assert blocks(10) == blocks(20) == [0, 11, 12]


def test_a_fingerprint_survives_rounding_and_sees_one_changed_entry():
    values = np.random.default_rng(0).normal(size=5000)
    assert same_part(fingerprint(values), fingerprint(np.nextafter(values, 9)))
    assert not same_part(fingerprint(values), fingerprint(values + 0.01 * (np.arange(5000) == 7)))


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::/job/step", "", "memory.max"), ("4:memory:/job/step", "memory", "memory.limit_in_bytes")],
)
def test_a_cgroup_caps_the_memory_from_any_parent(tmp_path, line, folder, name):
    job = tmp_path / "sys/fs/cgroup" / folder / "job"
    files = {
        tmp_path / "proc/self/cgroup": line,
        job / name: "2000000000",
        job / "step" / name: "max",
    }
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert list(cgroup_limits(tmp_path)) == [2e9]


def test_hosts_keep_all_their_devices_and_may_choose_where_to_listen(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *a, **k: calls.append((a, k)))
    command = ["sample", "ising", str(tmp_path / "none.csv"), "-o", str(tmp_path / "run")]
    (tmp_path / "none.csv").write_text("")
    command += ["--coordinator", "first:9911", "--processes", "2", "--process-id", "0"]
    main(command)
    main([*command, "--bind-address", "[::]:9911", "--local-devices", "0,2"])
    assert [(a[3], k["coordinator_bind_address"]) for a, k in calls] == [
        (None, "first:9911"),
        ([0, 2], "[::]:9911"),
    ]
    assert calls[0][1]["cluster_detection_method"] == "deactivate"
