"""`trustmpc home-assistant`."""

import logging
import signal
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument

from trustmpc.cli.options import option
from trustmpc.errors import TrustMPCError


def home_assistant(
    config: Annotated[
        Path, Argument(metavar="CONFIG.toml", help="The settings. The first run writes them.")
    ],
    *,
    url: str | None = option("URL", "Home Assistant's address, for the first run."),
) -> None:
    """Run a battery or a thermostat in Home Assistant.

    It reads a long-lived access token from HASS_TOKEN. It only watches until you turn on its
    switch in Home Assistant, and puts the equipment back to normal when it stops.
    """
    if not find_spec("websockets"):
        raise TrustMPCError(
            'this needs an extra; run pip install ".[home-assistant]" in the source'
        )
    from trustmpc.integrations.home_assistant.service import Service

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("trustmpc").setLevel(logging.INFO)
    service = Service(config, url)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: service.stopping.set())
    service.run()
