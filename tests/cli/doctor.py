"""Runs `gitops-gateway doctor` and reads its report."""

from tests.running import run_command


def doctor(*words):
    """The exit code, and each subject's level with all that is said of it."""
    result = run_command("doctor", *words)
    lines = result.stdout.replace("\n        →", " →").splitlines()
    assert lines, result.stderr
    return result.exit_code, [tuple(line.split(maxsplit=1)) for line in lines]


def said(checks, subject):
    (check,) = (check for check in checks if check[1].startswith(subject))
    return check
