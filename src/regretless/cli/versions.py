"""`regretless versions`."""

from typing import Annotated

import typer

from regretless.cli.output import Json, print_json, print_table
from regretless.cli.service import Db, Name, existing_database
from regretless.core.errors import InputError


def _version(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(min=1, max=2**53, metavar="VERSION", help=text)
    return option


def versions(
    name: Name,
    pin: Annotated[int | None, _version("Serve this version while learning goes on.")] = None,
    unpin: Annotated[bool, typer.Option("--unpin", help="Serve the latest again.")] = False,
    rollback: Annotated[int | None, _version("Serve, and learn on from, this version.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """List a served bandit's latest model versions; pin one, or roll back to one."""
    if (pin is not None) + unpin + (rollback is not None) > 1:
        raise InputError("Give only one of --pin, --unpin and --rollback.")
    with existing_database(db) as database:
        import msgspec

        from regretless.service import status
        from regretless.service.store import versions
        from regretless.service.times import moment

        if rollback is not None:
            versions.roll_back(database, name, rollback)
        elif unpin or pin is not None:
            versions.pin(database, name, pin)
        bandit, found = status.status_of(database, name)[0], status.versions_of(database, name, 30)
    if as_json:
        served = {"model_version": bandit.model_version, "pinned": bandit.pinned}
        print_json({**served, "versions": msgspec.to_builtins(found)})
        return
    rows = [[str(v.version), moment(v.created), f"{v.learned:,}", v.origin] for v in found]
    print_table([["version", "made", "learned from", "origin"], *rows])
    print(f"Serving version {bandit.model_version}{', pinned' if bandit.pinned else ''}.")
