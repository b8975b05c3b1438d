"""`python -m regretless` is the `regretless` command."""

from regretless.cli.main import main

main()
