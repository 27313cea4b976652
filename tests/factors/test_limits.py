"""A short file that stands for a huge table is refused before the table is allocated."""

import pytest

from bethe_opt import InputError, read
from bethe_opt.factors import core


def one_factor(arity, suffix):
    scope, states = " ".join(map(str, range(arity))), " ".join("2" * arity)
    if suffix == "wcsp":
        return f"x {arity} 2 1 10\n{states}\n{arity} {scope} 0 1\n{'0 ' * arity}10\n"
    if suffix == "fg":
        return f"1\n{arity}\n{scope}\n{states}\n1\n0 1.0\n"
    if suffix == "bif":
        names = [f"v{i}" for i in range(arity)]
        lines = [f"variable {name} {{ type discrete [ 2 ] {{ a, b }}; }}" for name in names]
        row = f"({', '.join('a' * (arity - 1))}) 0.5, 0.5;"
        return "\n".join([*lines, f"probability ( v0 | {', '.join(names[1:])} ) {{ {row} }}\n"])
    return f"MARKOV\n{arity}\n{states}\n1\n{arity} {scope}\n{2**arity}\n1 1\n"


@pytest.mark.parametrize("suffix", ["uai", "LG", "fg", "wcsp", "bif"])
def test_each_reader_refuses_a_table_past_the_limit(suffix, tmp_path):
    (path := tmp_path / f"huge.{suffix}").write_text(one_factor(28, suffix))
    with pytest.raises(InputError, match="beyond the limit of 250,000,000 entries"):
        read(path)


@pytest.mark.parametrize("command", ["map", "logz", "estimate", "inspect", "solve"])
def test_each_command_refuses_a_graph_past_the_free_memory(command, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(core, "free_memory", lambda: 2e8)
    (path := tmp_path / "wide.wcsp").write_text(one_factor(18, "wcsp"))
    done = cli(command, path)
    assert done.status == 2
    assert "needs about 270 MB, and the free memory is 200 MB" in done.err
