import sys

from wayfan.cli import main

sys.exit(main())
