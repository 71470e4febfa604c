"""The baseline for the start: the same gateway, which opens no ledger. Takes the arguments of `gitops-gateway`."""

from gateway.cli.main import main
from gateway.startup import app
from gateway.startup.ledger import make_ledger

if __name__ == "__main__":
    app.make_ledger = lambda *arguments, serves: make_ledger(*arguments, serves=False)
    main()
