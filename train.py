"""The same as `wayfan train`."""

import sys

from wayfan.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
