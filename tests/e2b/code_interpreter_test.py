"""The template code-interpreter-v1, through the package e2b-code-interpreter."""

import asyncio
import base64
import os
import uuid

import pytest
from e2b import NotFoundException, SandboxException, Template, TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from harness.api import Sandbox as NativeSandbox
from sdk import AGE

same_for_all_sdks = pytest.mark.skipif(AGE == "old", reason="slow, and the newest SDK covers it")
DRAW = "import random, numpy; [random.random(), numpy.random.random()]"


@pytest.fixture(scope="module")
def box(environment):
    with Sandbox.create(timeout=3600, envs={"SHARED": "sandbox é"}) as created:
        yield created


def value_of(box, code, **options):
    execution = box.run_code(code, **options)
    assert execution.error is None
    return execution.text


def stdout_of(box, code, **options):
    execution = box.run_code(code, **options)
    assert execution.error is None
    return "".join(execution.logs.stdout)


def test_the_kernel_is_warm_and_keeps_its_state(box):
    first = box.run_code("import sys; x = 41; {'pandas', 'matplotlib.pyplot'} <= set(sys.modules)")
    second = box.run_code("x + 1")
    assert (first.text, second.text) == ("True", "42")
    assert second.execution_count == first.execution_count + 1


def test_output_arrives_whole_and_apart(box):
    seen = []
    code = "import sys; print('€😀' * 50_000); print('bad', file=sys.stderr)"
    execution = box.run_code(code, on_stderr=seen.append)
    assert "".join(execution.logs.stdout) == "€😀" * 50_000 + "\n"
    assert "".join(message.line for message in seen) == "bad\n"
    assert execution.results == []


def test_an_error_has_its_traceback(box):
    error = box.run_code("def divide():\n    return 1 / 0\ndivide()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "return 1 / 0" in error.traceback
    assert "\x1b" not in error.traceback
    assert box.run_code("def (").error.name == "SyntaxError"
    assert box.run_code(r"raise ValueError('\ud800')").error.value == "\ud800"


def test_values_have_rich_forms(box):
    code = "import pandas; display({'a': [1]}); pandas.DataFrame({'n': [1.5, None], 7: ['x', 'y']})"
    shown, frame = box.run_code(code).results
    assert (shown.json, shown.is_main_result) == ({"a": [1]}, False)
    assert (frame.data, frame.is_main_result) == ({"n": [1.5, None], "7": ["x", "y"]}, True)
    assert "<table" in frame.html


PLOTS = """
import datetime
from matplotlib import pyplot
figure, (line, bars, pie, dots, boxes) = pyplot.subplots(1, 5)
figure.suptitle("All")
line.plot([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)], [3, 4], label="rise")
line.set(title="Line", ylabel="Height (m)")
bars.bar(["a", "b"], [5, 6])
pie.pie([1, 3], labels=["small", "large"])
dots.scatter([1], [2])
boxes.boxplot([[1, 2, 3, 4, 100]], labels=["spread"])
pyplot.show()
"""


@same_for_all_sdks
def test_a_plot_is_a_picture_and_data(box):
    (result,) = box.run_code(PLOTS).results
    assert base64.b64decode(result.png, validate=True).startswith(b"\x89PNG")
    assert result.chart.title == "All"
    line, bars, pie, dots, boxes = result.chart.elements
    assert (line.title, line.y_unit, line.x_scale) == ("Line", "m", "datetime")
    assert line.elements[0].label == "rise"
    assert line.elements[0].points[1] == ("2020-01-02T00:00:00+00:00", 4)
    assert [(bar.label, bar.value) for bar in bars.elements] == [("a", 5), ("b", 6)]
    assert [(part.label, part.angle) for part in pie.elements] == [("small", 90), ("large", 270)]
    assert (dots.type, dots.elements[0].points) == ("scatter", [(1, 2)])
    (spread,) = boxes.elements
    assert (spread.label, spread.outliers) == ("spread", [100])
    assert (spread.min, spread.first_quartile, spread.median, spread.max) == (1, 2, 3, 4)


PRINT_SHARED = {
    "python": "import os; print(os.environ['SHARED'])",
    "bash": 'printenv "SHARED"',
    "javascript": "console.log(process.env.SHARED)",
}


@pytest.mark.parametrize(("language", "code"), PRINT_SHARED.items())
def test_variables_of_one_execution_hide_the_sandboxes(box, language, code):
    own = "it's $OWN\n"
    assert stdout_of(box, code, language=language, envs={"SHARED": own}) == own + "\n"
    assert stdout_of(box, code, language=language) == "sandbox é\n"


@pytest.mark.parametrize(
    ("language", "endless", "check"),
    [
        ("python", "kept = 7\nprint(flush=True)\nwhile True: pass", "print(kept)"),
        ("bash", "kept=7; echo; while :; do sleep 600; done", "echo $kept"),
        ("js", "var kept = 7; console.log(); for (;;);", "console.log(kept)"),
        ("js", "var kept = 7; for (;;) console.log();", "console.log(kept)"),
    ],
)
def test_code_is_interrupted_when_its_client_leaves(box, language, endless, check):
    def leave(_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        box.run_code(endless, language=language, on_stdout=leave)
    assert stdout_of(box, check, language=language) == "7\n"


def test_javascript_queues_nothing_for_each_line_that_it_prints(box):
    code = """
        var ticks = 0, calls = 0, written = () => calls++;
        var count = (_, type) => { ticks += type === "TickObject" };
        var hook = require("async_hooks").createHook({ init: count }).enable();
        for (let i = 0; i < 100; i++) process.stdout.write("x", written);
        hook.disable();
        await new Promise((resolve) => setImmediate(resolve));
        [ticks, calls]
    """
    assert box.run_code(code, language="js").results[0].json == [1, 100]


def test_javascript_prints_whole_while_a_child_shares_its_output(box):
    code = """
        var script = "process.stdout; require('fs').closeSync(3); setInterval(() => {}, 1000)";
        var stdio = ["ignore", "inherit", "inherit", "pipe"];
        var child = require("child_process").spawn(process.execPath, ["-e", script], { stdio });
        await require("events").once(child.stdio[3].resume(), "end");
        console.log("x".repeat(1_000_000));
        child.kill();
    """
    assert len(stdout_of(box, code, language="js")) == 1_000_001


def test_a_timeout_is_reported_as_one(box):
    with pytest.raises(TimeoutException):
        box.run_code("import time; time.sleep(600)", timeout=0.5)
    assert value_of(box, "'after'") == "after"


def test_contexts_are_apart_and_can_be_restarted_and_removed(box):
    context = box.create_code_context(language="bash", cwd="/tmp")
    assert context in box.list_code_contexts()
    assert stdout_of(box, "mine=1; pwd", context=context) == "/tmp\n"
    assert stdout_of(box, "echo $mine", context=context) == "1\n"
    assert stdout_of(box, "echo $mine", language="bash") == "\n"
    assert box.run_code("(exit 3)", context=context).error.value == "3"

    box.restart_code_context(context)
    assert stdout_of(box, "echo $mine $SHARED", context=context) == "sandbox é\n"
    box.remove_code_context(context)
    assert context not in box.list_code_contexts()
    with pytest.raises(NotFoundException, match="there is no context"):
        box.run_code("true", context=context)


@same_for_all_sdks
def test_a_kernel_that_dies_is_replaced(box):
    context = box.create_code_context(cwd="/tmp")
    error = box.run_code("import os; os._exit(3)", context=context).error
    assert error.name == "DeadKernelError"
    assert "status 3" in error.value
    code = "'os' in dir(), __import__('os').getcwd()"
    assert value_of(box, code, context=context) == "(False, '/tmp')"


def test_what_cannot_be_done_is_refused(box):
    with pytest.raises(SandboxException, match="does not run 'java'; use python"):
        box.run_code("1", language="java")
    with pytest.raises(SandboxException, match="'/absent' is not a folder"):
        box.create_code_context(cwd="/absent")
    with pytest.raises(SandboxException, match="a name without '='"):
        box.run_code("1", envs={"A=B": ""})


def test_executions_take_turns_in_a_context_and_overlap_between_contexts(box):
    async def scenario():
        remote = await AsyncSandbox.connect(box.sandbox_id, timeout=3600)
        await remote.run_code("import os; os.mkfifo('/tmp/meeting'); turns = 0")
        reader, _, *counted = await asyncio.gather(
            remote.run_code("open('/tmp/meeting').read()"),
            remote.run_code("printf met >/tmp/meeting", language="bash"),
            *(remote.run_code("turns += 1; turns") for _ in range(3)),
        )
        return reader.text, sorted(execution.text for execution in counted)

    assert asyncio.run(scenario()) == ("met", ["1", "2", "3"])


@same_for_all_sdks
def test_sandboxes_draw_their_own_random_numbers(environment):
    with Sandbox.create() as one, Sandbox.create() as other:
        drawn = [*one.run_code(DRAW).results[0].json, *other.run_code(DRAW).results[0].json]
    assert len(set(drawn)) == 4


@same_for_all_sdks
def test_the_interpreter_comes_back_after_a_cold_boot(environment):
    with Sandbox.create() as box:
        box.run_code("lost=1; echo kept >file", language="bash")
        box.pause(keep_memory=False)
        box.connect()
        assert stdout_of(box, "echo $lost; cat file", language="bash") == "\nkept\n"


@pytest.mark.skipif(not os.environ.get("AIRLOCK_TEST_HEAVY"), reason="set AIRLOCK_TEST_HEAVY=1")
@pytest.mark.timeout(1800)
def test_a_template_built_from_it_keeps_the_interpreter(environment):
    template = Template().from_template("code-interpreter-v1").run_cmd("echo 'n = 5' >~/mine.py")
    Template.build(template.set_start_cmd("touch /tmp/up", "test -e /tmp/up"), "interpreter-plus")
    with Sandbox.create("interpreter-plus") as box:
        assert value_of(box, "import mine, os; mine.n, os.path.exists('/tmp/up')") == "(5, True)"


@same_for_all_sdks
def test_a_cell_ends_a_step_and_a_rewind_brings_back_its_variables(api):
    with Sandbox.create(metadata={"airlock.steps": " True"}) as stepping:
        for number in (1, 2):
            assert value_of(stepping, f"x = {number}; x") == str(number)
        native = NativeSandbox(api, {"sandbox_id": f"sbx_{uuid.UUID(stepping.sandbox_id)}"})
        types = [step["causes"][-1]["type"] for step in native.steps()]
        assert types == ["start", "code_cell", "code_cell"]
        native.do("rewind", step=1)
        assert value_of(stepping, "x") == "1"


@same_for_all_sdks
def test_the_record_masks_the_variables_of_a_sandbox_and_of_a_cell(api):
    with Sandbox.create(envs={"LASTING": "a-lasting-secret"}) as box:
        box.run_code("!/bin/echo $LASTING $PASSING", envs={"PASSING": "a-passing-secret"})
        native = NativeSandbox(api, {"sandbox_id": f"sbx_{uuid.UUID(box.sandbox_id)}"})
        (echo,) = native.record("started", path="/bin/echo")
        assert echo["argv"][1:] == ["${LASTING}", "${PASSING}"]
        assert {"LASTING", "PASSING"} <= {each["text"] for each in native.record("mask")}
