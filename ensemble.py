"""The same as `wayfan ensemble`."""

import sys

from wayfan.cli import main

if __name__ == "__main__":
    sys.exit(main(["ensemble", *sys.argv[1:]]))
