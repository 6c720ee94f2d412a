"""The same as `wayfan predict`."""

import sys

from wayfan.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
