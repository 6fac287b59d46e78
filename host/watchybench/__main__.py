"""`python -m watchybench`."""

import sys

from watchybench.cli import main

sys.exit(main())
