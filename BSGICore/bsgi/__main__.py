"""`python -m bsgi` is the `bsgi` command."""

from bsgi.commands import main

if __name__ == "__main__":
    main(prog_name="bsgi")
