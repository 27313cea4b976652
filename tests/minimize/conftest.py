import pytest

from bethe_opt_backends.general import call


@pytest.fixture
def calls(monkeypatch):
    """The module and the problem of each call to a child process."""
    seen, isolated = [], call.isolated

    def spy(function, problem, **options):
        seen.append((function.split(".")[-1].removesuffix(":solve"), problem))
        return isolated(function, problem, **options)

    monkeypatch.setattr(call, "isolated", spy)
    return seen
