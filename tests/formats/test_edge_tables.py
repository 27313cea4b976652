"""Lists and tables of edges: their headers, columns and names."""

import itertools

import numpy as np
import pytest

from bethe_opt import read
from tests.formats.objectives import ISING, TERMS, table, values
from tests.formats.oracles import refusal


@pytest.mark.parametrize(
    ("text", "n", "edges"),
    [
        ("0 1\n0 2\n1 2\n2 3\n", 4, 4),
        ("0 1 {}\n1 2 {}\n", 3, 2),
        ("1 2\n2 3\n1 3\n", 3, 3),
        ("5 2\n1 2\n2 3\n", 5, 2),
        ("source target\n1 2\n2 3\n", 3, 2),
        (",source,target\n0,1,2\n1,2,3\n", 3, 2),
        ('"","i","j","w"\n"1",1,2,1\n"2",2,3,1\n', 3, 2),
        ("c a note\ni,j\n1,2\n2,3\n", 3, 2),
        ("c a\na b\n", 3, 2),
        ("from,to\nA #1,A #2\n", 2, 1),
        ("3 1 {}\n1 2 {}\n", 3, 2),
        ("0 1\n", 2, 1),
        ("4 0\n", 4, 0),
    ],
)
def test_lists_without_weights(file, text, n, edges):
    model = read(file("g.txt", text), kind="maxcut", temperature=1)
    assert (model.n, model.weights.tolist()) == (n, [-2] * edges)


@pytest.mark.parametrize("columns", list(itertools.permutations(range(3))))
@pytest.mark.parametrize(
    "titles",
    [
        "i j J",
        "I J w",
        "Source Target Weight",
        "from_id to_id value",
        "node1 node2 J_ij",
        "p1 p2 weight",
    ],
)
def test_columns_go_by_their_names(file, titles, columns):
    rows = [titles.split(), *TERMS]
    extras = [["id", "Label"], *([k, f"edge {k}"] for k in range(len(TERMS)))]
    cells = [
        [extra[0], *(row[k] for k in columns), extra[1]]
        for row, extra in zip(rows, extras, strict=True)
    ]
    for name in "m.csv", "m.txt":
        assert values(file(name, table(cells)), kind="ising") == pytest.approx(ISING)


@pytest.mark.parametrize("text", ["id,a,b\n0,1,2\n1,2,3\n", "a,b,1\nb,c,1\n", "a,b\nb,c\n"])
def test_two_edges_are_no_labelled_matrix(file, text):
    assert read(file("m.csv", text), kind="maxcut").weights.tolist() == [-2, -2]


@pytest.mark.parametrize("name", ["g.csv", "g.txt"])
@pytest.mark.parametrize("mark", ",;\t ")
@pytest.mark.parametrize("titles", ["source target weight", "j i J", "weight u v", "i w j"])
def test_a_clean_table_of_edges_is_read_as_one_with_a_comment_is(file, name, mark, titles):
    rows = [titles, *(f"{k} {k + 7} {2 * k + 20}" for k in range(6)), "9 30 40"]
    text = "\n".join(rows).replace(" ", mark) + "\n"
    clean = read(file(name, text), kind="ising")
    other = read(file(name, text + "# the end\n"), kind="ising")
    assert (clean.names, clean.m) == (other.names, 7)
    assert np.array_equal(clean.edges, other.edges)
    assert np.array_equal(clean.tables, other.tables)
    assert "line 8" in refusal(read, file(name, text.replace("40", "4.0.0")), kind="ising")


def test_a_line_break_in_a_quoted_cell_is_a_space(file):
    path = file("m.csv", 'source,target,weight\n"New\nYork",Boston,1\nBoston,Salem,2\n')
    assert read(path, kind="ising").names == ("New York", "Boston", "Salem")
