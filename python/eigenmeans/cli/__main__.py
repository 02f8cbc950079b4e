"""Makes ``python -m eigenmeans.cli`` the same as ``eigenmeans``."""

from . import main

raise SystemExit(main())
