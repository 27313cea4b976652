"""A pytest session that notes what each test calls, and then runs them in a fork for each mutant."""

import collections
import gc
import os
import signal
import sys
import time

import pytest
from numba.core.dispatcher import Dispatcher

from tests.mutate.patching import code_of, install


class Runner:
    def __init__(self, work, among):
        """`work` is called with this runner once every test under `among` has passed."""
        self._work, self._among, self._in_fork = work, tuple(among), False
        self._seconds, self._forked, self._reached = {}, {}, {}
        self._kills, self._fair = collections.Counter(), {}

    def pytest_runtestloop(self, session):
        for test in session.items:
            if not test.nodeid.startswith(self._among):
                continue
            _run(test)  # This compiles, and works out references, which is slow under a profiler.
            if session.testsfailed:
                return True
            called, began = set(), time.process_time()
            sys.setprofile(lambda frame, *_, note=called.add: note(frame.f_code))
            _run(test)
            sys.setprofile(None)
            self._seconds[test] = time.process_time() - began
            self._reached[test] = {(code.co_filename, code.co_name) for code in called}
        gc.freeze()
        self._work(self)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self):
        outcome, _, word = yield
        return outcome, "", word

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if self._in_fork and call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(1)

    def killer(self, mutant, callers, among):
        """The first test under the paths `among` that the mutant fails, or None.

        A test counts against a kernel only if the true kernel passes it when interpreted.
        """
        function, mutated = callers[0], mutant.mutated()
        names = {(code.co_filename, code.co_name) for code in map(code_of, callers)}
        tests = [test for test, reached in self._reached.items() if reached & names]
        tests = [test for test in tests if test.nodeid.startswith(tuple(among))]
        tests = [test for test in tests if self._fair.get((function, test), True)]

        def cost_of_a_kill(test):
            kills = self._kills[function, test] + 3 * self._kills[function, mutant.line, test]
            return self._forked.get((function, test), self._seconds[test]) / (0.03 + kills)

        tests.sort(key=cost_of_a_kill)
        while test := self._first_failure(tests, mutated, callers):
            if isinstance(function, Dispatcher) and (function, test) not in self._fair:
                began = _children_seconds()
                failure = self._first_failure([test], mutant.definition, callers, 0.5)
                self._fair[function, test] = failure is None
                self._forked[function, test] = _children_seconds() - began
            if self._fair.get((function, test), True):
                self._kills.update([(function, test), (function, mutant.line, test)])
                return test.nodeid
            tests = tests[tests.index(test) + 1 :]
        return None

    def _limit(self, function, test):
        """In CPU seconds. A mutant that loops for ever costs this much."""
        if isinstance(function, Dispatcher) and (function, test) not in self._forked:
            return 2.0 + 10 * self._seconds[test]
        return 0.3 + 3 * self._forked.get((function, test), self._seconds[test])

    def _first_failure(self, tests, definition, callers, patience=1.0):
        if not tests:
            return None
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                self._in_fork = True
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                install(definition, callers)
                for test in tests:
                    os.write(writer, b".")
                    limit = patience * self._limit(callers[0], test)
                    signal.setitimer(signal.ITIMER_PROF, limit)  # which ends the process
                    _run(test)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader, "rb") as pipe:
            begun = len(pipe.read())
        if not os.waitpid(child, 0)[1]:
            return None
        if not begun:
            raise RuntimeError(f"a mutant of {definition.name} could not be put in place")
        return tests[begun - 1]


def _children_seconds():
    return os.times().children_user + os.times().children_system


def _run(test):
    test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
