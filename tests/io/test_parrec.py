import shutil

import pytest
from nibabel.testing import data_path

from volmotion.io.scan import read_scan


@pytest.fixture
def par(tmp_path):
    for suffix in ("PAR", "REC"):
        shutil.copyfile(data_path / f"phantom_EPI_asc_CLEAR_2_1.{suffix}", tmp_path / f"a.{suffix}")
    lines = (tmp_path / "a.PAR").read_text().splitlines(keepends=True)
    (tmp_path / "a.PAR").write_text("".join(x for x in lines if x[0] != "#" or "export tool" in x))
    return tmp_path / "a.PAR"


def test_missing_record_file_is_named(par, refused):
    par.with_suffix(".REC").unlink()
    refused(lambda: read_scan(par), "REC file is missing")


def test_dynamics_are_the_phases(par):
    scan = read_scan(par)
    assert (len(scan), scan.grid.shape) == (3, (9, 64, 64))


def test_absurd_size_is_refused_before_memory_is_taken(par, refused_cheaply):
    par.write_text(par.read_text().replace(" 64   64 ", " 64000 64000 "))
    refused_cheaply(lambda: read_scan(par))


@pytest.mark.parametrize("field", ["slices/locations", "dynamics"])
def test_absurd_count_is_refused_before_memory_is_taken(par, refused_cheaply, field):
    before, _, after = par.read_text().partition(f"Max. number of {field}")
    par.write_text(f"{before}Max. number of {field} : 2000000\n" + after.partition("\n")[2])
    refused_cheaply(lambda: read_scan(par))


def test_damaged_header_gives_only_input_errors(par, fuzz):
    fuzz(par, lambda: list(read_scan(par)))
