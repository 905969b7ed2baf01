"""The `bsgi` command as a function of the job process."""


def run_command(arguments: list[str]) -> int:
    from bsgi.commands import main

    try:
        main(arguments, prog_name="bsgi")
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
