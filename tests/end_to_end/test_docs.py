"""The manual's commands, run against the emulator, and its references, held against the code."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec import inspect

import hand_models
import plantfit
from plantfit.cli import main

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
PLANTS = {"rc-circuit": "rc", "geared-motor": "motor", "heater": "heater"}
PLANTS["two-heaters"] = "two-heaters"
NEEDS_MORE = re.compile(r"flash|--listen|socket://")  # Hardware, or a second terminal


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.S | re.M)
    return [text for language, text in found if language in languages]


def commands(page):
    lines = (line for text in blocks(page, "console", "sh") for line in text.splitlines())
    own = (re.match(r"(?:\$ )?plantfit (.*)", line) for line in lines)
    return [shlex.split(line[1], comments=True) for line in own if line]


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    """The files that pages take for granted."""
    folder = tmp_path_factory.mktemp("examples")
    record = plantfit.demo("rc", folder).record
    rows = np.column_stack([record.time * 1000, record.u * 77, record.y * 300])
    for name in ("motor.csv", "second-run.csv", "log.csv"):
        np.savetxt(folder / name, rows, "%g", ",", header="time_ms,pwm,rpm", comments="")
    circuit = np.column_stack([rows[:, :2], record.y])
    np.savetxt(folder / "circuit.csv", circuit, "%g", ",", header="time_ms,pwm,volts", comments="")
    np.savetxt(folder / "run.txt", rows[:, [1, 0, 2]], "%g")

    hand_models.heater().save(folder / "heater.json")
    hand_models.arm().save(folder / "arm.json")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if page != "README" and commands(page)])
def test_a_pages_commands_run(page, request, monkeypatch):
    if page in PLANTS:
        monkeypatch.setenv("PLANTFIT_PORT", f"emulator:{PLANTS[page]}")
    elif page == "boards":
        plantfit.init("rc")
    else:
        shutil.copytree(request.getfixturevalue("examples"), ".", dirs_exist_ok=True)
        Path("tank.py").write_text(blocks("emulator", "python")[0])
    for words in commands(page):
        if NEEDS_MORE.search(" ".join(words)):
            main.get_command(None, words[0]).make_context(words[0], words[1:])  # It must parse.
        else:
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == 0, f"plantfit {' '.join(words)}\n{result.output}"


@pytest.mark.parametrize("page", ["library", "logs", "reports", "linear-models", "control"])
def test_a_pages_python_runs(page, examples):
    shutil.copytree(examples, ".", dirs_exist_ok=True)
    given = {"record": plantfit.read("record.csv"), "model": plantfit.load("model.json")}
    scope = {"plantfit": plantfit, **given}
    assert blocks(page, "python")
    for text in blocks(page, "python"):
        exec(text, scope)


def test_the_python_for_several_channels_runs():
    exec(
        blocks("multivariable", "python")[0],
        {"plantfit": plantfit, "model": hand_models.two_heaters()},
    )


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_lead_somewhere(page):
    for file, heading in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_references_name_every_command_public_name_and_rig_key():
    def keys(kind):
        for part in getattr(kind, "types", [kind]):
            for field in getattr(part, "fields", ()):
                yield from [*keys(getattr(field.type, "item_type", field.type))] or [field.name]

    wanted = {
        "commands": main.list_commands(None),
        "library": plantfit.__all__,
        "rig-file": keys(inspect.type_info(plantfit.Rig)),
    }
    for page, names in wanted.items():
        text = PAGES[page].read_text("utf-8")
        assert [name for name in names if not re.search(rf"`(plantfit\.)?{name}\b", text)] == []
    assert all(getattr(plantfit, name) for name in plantfit.__all__)
