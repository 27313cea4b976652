"""A solve holds BLAS to one thread, and leaves the caller's setting as it was."""

from threadpoolctl import threadpool_info, threadpool_limits

from bethe_opt import generate, solve
from bethe_opt.base.blas import one_blas_thread


def counts():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_a_solve_on_two_threads_gives_blas_only_one():
    seen = set()
    with threadpool_limits(2, "blas"):
        model = generate("complete:n=6,W=5")
        solve(model, backend="sdp", threads=2, eps=0.1, on_energy=lambda *_: seen.update(counts()))
        assert (seen, counts()) == ({1}, {2})


def test_the_last_of_two_overlapping_callers_restores_the_setting():
    with threadpool_limits(2, "blas"):
        with one_blas_thread:
            with one_blas_thread:
                pass
            assert counts() == {1}
        assert counts() == {2}
