"""A field or a file that is not as the format says is refused before anything is inferred from it."""

import numpy as np
import pytest

from bethe_opt_check import container
from bethe_opt_check.container import FORMAT, NotACertificate, Rejected, read
from tests.checker.records import record, save


@pytest.mark.parametrize(
    ("take", "reason"),
    [
        (lambda: record(steps=[1]).records("steps"), "not an object"),
        (lambda: record(cut=-1e41).number("cut"), "not finite"),
        (lambda: record(point=np.array([-np.inf])).floats("point", 1), "not finite"),
    ],
)
def test_a_bad_field_is_rejected(take, reason):
    with pytest.raises(Rejected, match=reason):
        take()


@pytest.mark.parametrize("fields", [[], {"format": "another", "version": 3}])
def test_another_kind_of_text_is_no_certificate(fields, tmp_path):
    with pytest.raises(NotACertificate, match="another kind of file"):
        read(save(tmp_path / "proof.npz", fields))


def test_version_2_is_for_factor_graphs_and_a_text_has_a_limit(tmp_path, monkeypatch):
    path = save(tmp_path / "proof.npz", {"format": FORMAT, "version": 2, "graph": {}})
    assert "graph" in read(path)
    monkeypatch.setattr(container, "MOST_TEXT", 10)
    with pytest.raises(NotACertificate, match="more than the limit"):
        read(path)


@pytest.mark.parametrize("pool", [np.zeros(2, np.int64), np.zeros((2, 2))], ids=["type", "shape"])
def test_a_pool_must_be_flat_and_of_its_own_type(pool, tmp_path):
    with np.load(path := save(tmp_path / "proof.npz", {"format": FORMAT, "version": 3})) as archive:
        members = dict(archive)
    np.savez(path, **members | {"f8": pool})
    with pytest.raises(NotACertificate, match="damaged"):
        read(path)
