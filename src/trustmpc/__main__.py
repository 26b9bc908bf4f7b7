"""`python -m trustmpc` is the same as `trustmpc`."""

from trustmpc.cli import main

if __name__ == "__main__":
    main()
