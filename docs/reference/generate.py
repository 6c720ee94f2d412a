"""Rewrite the reference pages beside this file from the source: python docs/reference/generate.py"""

from pathlib import Path

from pages import commands, keys, python

from wayfan.core.files import write_bytes

FOLDER = Path(__file__).parent
NOTICE = "<!-- Made from the source by `python docs/reference/generate.py`. Edit the source, not this page. -->"


def current_pages() -> dict[Path, str]:
    modules = {"commands.md": commands, "keys.md": keys, "python.md": python}
    return {FOLDER / name: "\n\n".join([NOTICE, *module.blocks()]) + "\n" for name, module in modules.items()}


if __name__ == "__main__":
    for path, text in current_pages().items():
        write_bytes(path, text.encode())
