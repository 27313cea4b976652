"""One small quadratic objective, and the files that state it."""

import gzip
import io
import json

import numpy as np
from scipy import sparse
from scipy.io import mmwrite

from bethe_opt.formats.energies import read_problem
from tests.formats.oracles import energies, states

H = np.array([0.5, -0.25, 0.75])
UPPER = np.array([[0, 1, -0.5], [0, 0, 1.5], [0, 0, 0]])
FULL = UPPER + UPPER.T + np.diag(H)
BITS = np.array(states([2] * 3))
SPINS = 2 * BITS - 1


def objective(values, h=H, pairs=UPPER):
    return values @ h + ((values @ pairs) * values).sum(axis=1)


ISING, QUBO, TWICE = objective(SPINS), objective(BITS), objective(BITS, pairs=2 * UPPER)
CUT = np.array([(UPPER * (x[:, None] != x)).sum() for x in BITS])
TERMS = [(i, j, float(FULL[i, j])) for i in range(3) for j in range(i, 3)]


def lines(form="{} {} {}", vertices=(0, 1, 2), fields=True):
    chosen = [(vertices[i], vertices[j], w) for i, j, w in TERMS if fields or i != j]
    return "".join(form.format(*term) + "\n" for term in chosen)


def table(matrix, separator=",", top=None, left=None):
    rows = [[*([left[i]] if left else []), *map(str, row)] for i, row in enumerate(matrix)]
    return "".join(separator.join(row) + "\n" for row in ([top] if top else []) + rows)


def saved(save, matrix, **options):
    stream = io.BytesIO()
    save(stream, matrix, **options)
    return stream.getvalue()


def bqpjson(domain, **changes):
    ids = [7, 2, 40]
    record = {
        "variable_ids": ids,
        "variable_domain": domain,
        "scale": 2,
        "offset": 3,
        "linear_terms": [{"id": ids[i], "coeff": w} for i, j, w in TERMS if i == j],
        "quadratic_terms": [
            {"id_tail": ids[i], "id_head": ids[j], "coeff": w} for i, j, w in TERMS if i != j
        ],
    }
    return json.dumps(record | changes)


def values(path, **options):
    problem = read_problem(path, **options)
    return [problem.value(energy) for energy in energies(problem.energy)]


QBSOLV = "c a comment\np qubo 0 3 3 3\nc nodes\n" + lines()
MTX = "%%MatrixMarket matrix coordinate real symmetric\n% a comment\n3 3 1\n"
FILES = {
    "header": ("m.txt", "3 6\n" + lines(vertices=(1, 2, 3)), "ising", ISING),
    "header, from 0": ("m.txt", "3 6\n" + lines(), "ising", ISING),
    "no header": ("m", "#\n" + lines(vertices=(1, 2, 3)), "ising", ISING),
    "no header, gaps": ("m.dat", lines(vertices=(0, 5, 10**12)), "ising", ISING),
    "no header, qubo": ("m.txt", lines(), "qubo", TWICE),
    "no header, cut": ("m.txt", "0 1 1\n2 1 1.5\n0 2 -.5\n", "maxcut", CUT),
    "columns": ("m.txt", '"i","j","J"\n' + lines("{},{},{}"), "ising", ISING),
    "networkx": ("m.edges", lines("{} {} {{'weight': {}}}", fields=False), "maxcut", CUT),
    "savetxt": ("m.txt", saved(np.savetxt, TERMS), "ising", ISING),
    "qbsolv": ("m.qubo", QBSOLV, None, QUBO),
    "qbsolv, with its kind": ("m.txt", QBSOLV, "qubo", QUBO),
    "qbsolv, any suffix": ("m.in", QBSOLV, None, QUBO),
    "a list named .qubo": ("m.qubo", "3 6\n" + lines(), "qubo", TWICE),
    "a list named .csv": ("m.csv", "3 6\n" + lines(), "qubo", TWICE),
    "qpbo": ("m.qpbo", "3 6\n" + lines(vertices=(1, 2, 3)), None, TWICE),
    "qpbo, spins": ("m.qpbo", "-3 -6\n" + lines(), None, objective(SPINS, pairs=2 * UPPER)),
    "qubist": ("m.qh", "2048 6\n" + lines(vertices=(0, 4, 2047)), None, ISING),
    "coo": ("m.coo", "# vartype=SPIN\n" + lines("{} {} {:e}"), None, ISING),
    "coo, any suffix": ("m.txt", "# by hand\n# vartype=BINARY\n" + lines(), None, QUBO),
    "coo, no vartype": ("m.coo", lines(), "qubo", QUBO),
    "bqpjson": ("m.json", bqpjson("spin"), None, 2 * (3 + ISING)),
    "bqpjson, bits": (
        "m.json.gz",
        gzip.compress(bqpjson("boolean").encode()),
        None,
        2 * (3 + QUBO),
    ),
    "mtx": ("m.mtx", saved(mmwrite, sparse.coo_array(FULL), symmetry="symmetric"), "ising", ISING),
    "mtx, general": ("m.mtx", saved(mmwrite, sparse.coo_array(UPPER.T)), "maxcut", CUT),
    "mtx, dense": ("m.mtx", saved(mmwrite, FULL), "qubo", TWICE),
    "npy": ("m.npy", saved(np.save, FULL.astype(np.float32)), "ising", ISING),
    "npy, a triangle": ("m.npy", saved(np.save, np.triu(FULL)), "qubo", QUBO),
    "csv": ("m.csv", table(FULL), "ising", ISING),
    "csv, qubo": ("m.csv", table(FULL), "qubo", TWICE),
    "csv, spaces": ("m.csv", saved(np.savetxt, FULL, header="J"), "ising", ISING),
    "csv, header": ("m.tsv", table(FULL, "\t", top=list("abc")), "ising", ISING),
    "csv, numbered": ("m.csv", table(FULL, top=list("012")), "ising", ISING),
    "csv, pandas": ("m.csv", table(FULL, top=["", *"012"], left="012"), "ising", ISING),
    "csv, R": ("m.csv", table(FULL, " ", top=['"V1"', '"V2"', '"V3"'], left="123"), "ising", ISING),
    "csv, reordered": ("m.csv", table(FULL[:, ::-1], top=[*"xcba"], left="abc"), "qubo", TWICE),
    "csv, last commas": ("m.csv", table(FULL, top=[*"abc"]).replace("\n", ",\n"), "qubo", TWICE),
    "csv, capitals": ("m.csv", table(FULL, top=[*"xABC"], left="abc"), "ising", ISING),
    "csv, decimal commas": ("m.csv", table(FULL, ";").replace(".", ","), "ising", ISING),
    "csv, blank diagonal": ("m.csv", ",1,-0.5\n1,,1.5\n-0.5,1.5,\n", "maxcut", CUT),
    "csv, upper triangle": ("m.csv", ",1,-0.5\n,,1.5\n,,\n", "maxcut", CUT),
    "csv, lower triangle": ("m.tsv", "\t\t\n1\t\t\n-0,5\t1,5\t\n", "maxcut", CUT),
    "csv, labelled triangle": ("m.csv", "a,,,\nb,1,,\nc,-0.5,1.5,\n", "maxcut", CUT),
    "csv, pandas's blanks": ("m.csv", ",0,1,2\n0,,1,-.5\n1,1,,1.5\n2,-.5,1.5,\n", "maxcut", CUT),
    "csv, title": (
        "m.csv",
        "Run 3,,,\n,,,\n" + table(FULL, top=["", *"abc"], left="abc"),
        "ising",
        ISING,
    ),
    "csv, labels last": (
        "m.csv",
        "a,note,b,c,\n0,x,1,-.5,a\n1,,0,1.5,b\n-.5,y,1.5,0,c\n",
        "maxcut",
        CUT,
    ),
    "csv, margins": ("m.csv", ",,,\n" + table(FULL, left=[""] * 3), "ising", ISING),
    "csv, edges": ("m.csv", lines("{},{},{}"), "ising", ISING),
    "csv, edges of words": (
        "m.csv",
        "Run 3\nfrom,to,w\n" + lines("{},{},{}", ["a b", "NA", "c"]),
        "qubo",
        TWICE,
    ),
    "csv, counts": ("m.csv", "3,6,\n" + lines("{},{},{}"), "ising", ISING),
    "words": ("m.txt", lines(vertices="cab"), "ising", ISING),
    "decimal commas": ("m.txt", lines().replace(".", ","), "ising", ISING),
    "savetxt, weights first": ("m.txt", "# J i j\n" + lines("{2} {0} {1}"), "ising", ISING),
    "npz": ("m.npz", saved(sparse.save_npz, sparse.csr_array(FULL)), "ising", ISING),
    "npz, dense": ("m.npz", saved(np.savez, FULL), "ising", ISING),
    "mtx, typed": (
        "m.txt",
        MTX[1:].replace("3 1", "3 3") + "2 1 +1\n3 1 -.5\n3 2 +1.5",
        "maxcut",
        CUT,
    ),
    "mtx, dense and general": ("m.mtx", saved(mmwrite, np.triu(FULL)), "qubo", QUBO),
    "mtx, skew": ("m.mtx", saved(mmwrite, UPPER - UPPER.T), "qubo", 0 * QUBO),
    "qbsolv, offset": (
        "m.qubo",
        "c----\nc offset : 3\nc scale : 2.0\n" + QBSOLV,
        None,
        2 * (3 + QUBO),
    ),
    "csv, blanks": ("m.csv", ",a,b,c\na,,1,-0.5\nb,,,1.5\nc,,,\n", "maxcut", CUT),
}
