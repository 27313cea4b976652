"""A quadratic file that is faulty or ambiguous is refused with its cause."""

import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

from bethe_opt.formats.energies import read_problem
from tests.formats.objectives import (
    FILES,
    FULL,
    MTX,
    QBSOLV,
    UPPER,
    H,
    bqpjson,
    lines,
    saved,
    table,
)
from tests.formats.oracles import refusal


@pytest.mark.parametrize(
    ("name", "contents", "kind", "cause"),
    [
        ("m.coo", FILES["coo"][1], "qubo", "the file says that it is ising"),
        ("m.qh", FILES["qubist"][1], "qubo", "the file says that it is ising"),
        ("m.qubo", QBSOLV, "ising", "the file says that it is qubo"),
        ("m.coo", lines(), None, "--kind ising or --kind qubo"),
        ("m.qubo", QBSOLV.replace("3 3 3", "3 3 4"), None, "line 9: the file ends too early"),
        ("m.qubo", QBSOLV.replace("0 3 3", "0 2 3"), None, "a variable from 0 to 1"),
        ("m.txt", "9 12\n1 2\n2 3\n", "maxcut", "the 12 lines `i j` that the header announces"),
        ("m.txt", "0 1 1\n1 2\n", "ising", "line 2: expected a line of the form `i j w`"),
        ("m.txt", "0,1,0,5\n", "ising", "line 1: expected a line of the form `i j w`"),
        ("m.txt", "1 2 1\n2 1 1\n", "ising", "both ways round"),
        ("m.txt", "a b 1\nb a 2\n", "maxcut", "both ways round"),
        ("m.qh", "4 2\n1 2 1\n2 1 1\n", None, "both ways round"),
        ("m.txt", "4 3\n1 2\n2 3\n", "maxcut", "an edge or a line of counts"),
        ("m.txt", "4 4 3\n1 2 1\n2 3 1\n3 4 1\n", "ising", "an edge or a line of counts"),
        ("m.txt", "0 1 {}\n1 2 {'weight': 2}\n", "ising", "line 1: this edge has no 'weight'"),
        ("m.txt", "0 1 {'J': 2, 'x': 'y'}\n", "ising", "has no 'weight'"),
        ("m.txt", "1 2 1\n2 3a 1\n", "ising", "line 2: expected a vertex, found '3a'"),
        ("m.txt", "person friend\nann bo\nbo cy\n", "ising", "an edge or a header"),
        ("m.txt", "ann bob 1\nBob cy 1\n", "ising", "line 2: 'Bob' may be 'bob'"),
        ("m.csv", table(FULL).replace("0.5", "n/a", 1), "ising", "found 'n/a'"),
        ("m.txt", "4 4 6\n1 2 1\n2 3 1\n", "ising", "an edge or a line of counts"),
        ("m.txt", "3\n1 2 1\n2 3 1\n", "ising", "line 1: expected a first line"),
        ("m.csv", "i,j,label\n1,2,0.5\n", "ising", "'label' may or may not be the weights"),
        ("m.csv", "i,j,year\n1,2,2020\n", "ising", "'year' may or may not be the weights"),
        ("m.csv", "i,j,J,weight\n1,2,3,4\n", "ising", "a second column of weights"),
        ("m.csv", "i,j,J,h\n1,2,3,4\n", "ising", "fields are not read"),
        ("m.csv", "i,j\n1,2,3\n2,3,4\n", "ising", "a column has no title"),
        ("m.csv", "i,j,w\n1,2,3\n2,3,\n", "ising", "line 3: expected a weight, found an empty"),
        ("m.csv", "i,j,w\n1,2,3\n#N/A,3,1\n", "ising", "line 3: expected a vertex"),
        ("m.csv", "i;j;w\n1;2;0,5\n2;3;1.250\n", "ising", "no marks for thousands"),
        ("m.csv", "0,1,2\n" + lines("{},{},{}"), "ising", "pandas's header"),
        ("m.csv", "1,2,5\n2,3,1\n1,3,2\n", "qubo", "--format csv or edges"),
        ("m.csv", ",1,2\n1,,3\n2,3,\n", "ising", "labels or couplings"),
        ("m.csv", ",1,2,3\n,,4,5\n,,,6\n", "ising", "may or may not have its diagonal"),
        ("m.csv", ",a,b,Total\na,0,1,1\nb,1,0,1\nTotal,1,1,2\n", "ising", "found 'Total'"),
        ("m.qubo", "p qubo 0 2 0 2\n0 1 1\n0 1 1\n", None, "line 3: this term is listed before"),
        ("m.mtx", saved(mmwrite, FULL).rsplit(b"\n", 2)[0], "qubo", "ends too early"),
        ("m.npz", saved(np.savez, H, J=UPPER), "ising", "it has 2 arrays"),
        ("m.npz", saved(sparse.save_npz, sparse.csr_array(FULL))[:-9], "ising", "no array"),
        ("m.txt", "0 1 0\n1 0 1\n0 1 0\n", "ising", "--format csv or edges"),
        ("m.txt", table(np.ones((4, 4)), " "), "ising", "--format csv"),
        ("m.txt", "", "ising", "ends too early"),
        ("m.txt", lines().encode("utf-16"), "ising", "encoding is not UTF-8"),
        ("m.txt", lines("{} {}\xa0{}").encode("latin-1"), "ising", "encoding is not UTF-8"),
        ("m.csv", table(FULL, top=[*"\xe9\xe8c"]).encode("latin-1"), "ising", "not UTF-8"),
        ("m.csv", table(np.ones((4, 5)) / 2), "ising", "must be square"),
        ("m.csv", table(FULL), None, "a table needs its kind"),
        ("m.csv", table(FULL), "maxcut", "the diagonal must be 0"),
        ("m.csv", table(FULL + UPPER), "ising", "differs from its mirror"),
        (
            "m.csv",
            table(FULL).replace("1.5", "", 1),
            "qubo",
            "line 2: expected a number, found an empty cell",
        ),
        ("m.csv", "0;1,000\n1,000;0\n", "ising", "line 1: expected a number, found '1,000'"),
        ("m.csv", table(FULL, top=["", *"abd"], left="abc"), "ising", "only one has 'c'"),
        ("m.mtx", MTX + "2 1 1,5\n", "ising", "line 4: expected an entry, found '1,5'"),
        ("m.mtx", MTX.replace("3 3 1", "3 3 2") + "2 1 1\n1 2 1\n", "ising", "each pair once"),
        ("m.mtx", MTX.replace("3 3 1", "9999999999 9999999999 1"), "ising", "beyond the limit"),
        ("m.npy", saved(np.save, np.array([[None]])), "ising", "no array of numbers"),
        ("m.npy", saved(np.save, np.ones((4, 3))), "ising", "must be square"),
        ("m.json", bqpjson("spin", variable_ids=[7, 2]), None, "not a pair of the 2 variables"),
        ("m.json", '{"lower": 1}', None, "the key 'variable_ids' is missing"),
        ("m.json", bqpjson("spin")[:-1], None, "line 1: this is not JSON"),
        ("m.cfn", "{problem: {}}", None, "-z=problem.wcsp"),
    ],
)
def test_a_refusal_names_the_cause(file, name, contents, kind, cause):
    message = refusal(read_problem, file(name, contents), kind=kind)
    assert name in message
    assert cause in message
    assert message.isprintable()
