"""The entry point of `python -m imbsample`."""

from imbsample._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
