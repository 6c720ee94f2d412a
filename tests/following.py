"""Follow a page of the manual in the current folder, as a reader would: python following.py PAGE INSTALLED WHEEL

It runs each line of a `bash` block and each `python` block, and saves a `yaml` block that starts with its path as a
comment. Commands share this process, so that PyTorch is imported once, and they train for a few steps only.
"""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

SHORT_TRAINING = {"nb_epochs": 2, "epoch_size": 32, "batch_size": 16}
LOWERED = {"--minutes": "1", "--trials": "2"}
ADDED = {"init": [f"--set=train_params.{key}={value}" for key, value in SHORT_TRAINING.items()]}
REPOSITORY = Path(__file__).parents[1]


def blocks_of(page):
    """Give each code block's language and text. One that a reader would run may not go unnoticed."""
    text = page.read_text("utf-8")
    fenced = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)
    assert not re.search(r"\n\n {4}\S", fenced.sub("", text)), f"{page.name} has an indented block. Fence it."
    blocks = fenced.findall(text)
    assert {language for language, _ in blocks} <= {"bash", "python", "yaml", "text"}
    return blocks


def run_command(words, installed, wheel):
    match words:
        case ["./run.sh", *arguments]:  # it installs, and it is how CI runs this test
            script = (REPOSITORY / "run.sh").read_text()
            assert not arguments or f"    {arguments[0]})" in script
        case ["source", ".venv/bin/activate"]:  # PYTHONPATH stands in for what run.sh made
            assert "-m venv .venv" in (REPOSITORY / "run.sh").read_text()
        case ["pip", "install", wanted] if wanted.startswith("."):
            pip = [sys.executable, "-m", "pip", "install", "--dry-run", "--no-index", "--disable-pip-version-check"]
            done = subprocess.run([*pip, wheel + wanted[1:]], capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stderr
            assert "does not provide" not in done.stderr, done.stderr
        case ["wayfan", command, *arguments]:
            run_script(installed / "bin/wayfan", [command, *arguments, *ADDED.get(command, [])])
        case ["python", script, *arguments]:
            run_script(REPOSITORY / script, arguments)
        case _:
            raise AssertionError("This test cannot run that command.")


def run_script(script, arguments):
    lowered = [LOWERED.get(before, word) for before, word in zip(["", *arguments], arguments, strict=False)]
    with patch.object(sys, "argv", [str(script), *lowered]):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise


def follow(page, installed, wheel):
    names = {"DATA": "DATA"}
    for language, text in blocks_of(page):
        if language == "bash":
            for words in filter(None, (shlex.split(line, comments=True) for line in text.splitlines())):
                print(f"$ {shlex.join(words)}", flush=True)
                run_command(words, installed, wheel)
        elif language == "python":
            exec(text, names)
        elif language == "yaml" and (path := re.match(r"# (\S+\.yaml)\n", text)):
            Path(path[1]).parent.mkdir(exist_ok=True)
            Path(path[1]).write_text(text)


def main(page, installed, wheel):
    # A fit ends by its count of members, and not by the clock, so that a busy machine passes too.
    with patch("wayfan.workflows.fit.schedule.MAX_MEMBERS", 2), patch("os.fsync"):
        follow(Path(page), Path(installed), wheel)
    files = [module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] == "wayfan"]
    assert all(Path(file).is_relative_to(installed) for file in files), "Some module came from outside the wheel."


if __name__ == "__main__":
    main(*sys.argv[1:])
