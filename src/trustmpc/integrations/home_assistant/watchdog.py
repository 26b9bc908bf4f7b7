"""The switch, the timer and the automation that stay behind in Home Assistant.

The service restarts the timer at every step. If the timer runs out or the switch is turned off,
the automation puts the equipment back to normal, whether or not the service is still there.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from trustmpc.integrations.home_assistant.client import Client, RefusedError
from trustmpc.integrations.home_assistant.equipment import Fault

BLUEPRINTS = Path(__file__).parent / "blueprints"
DOMAINS = {"mode_select.yaml": "script", "reserve.yaml": "script", "watchdog.yaml": "automation"}
# The timer runs for this many steps. That leaves half a step for a slow one.
PATIENCE = 1.5


def blueprint_text(file: str) -> str:
    """Return a blueprint in one piece, as Home Assistant cannot read the file that it includes."""
    text, shared = ((BLUEPRINTS / name).read_text("utf-8") for name in (file, "set_numbers.yaml"))
    return text.replace("!include set_numbers.yaml", shared.rstrip().replace("\n", "\n    "))


class Watchdog:
    def __init__(self, client: Client, name: str, step: pd.Timedelta) -> None:
        self.client, self.name, self.seconds = client, name, round(PATIENCE * step.total_seconds())
        self.switch = f"input_boolean.trustmpc_{name}_control"
        self.timer = f"timer.trustmpc_{name}_watchdog"
        self.automation = f"automation.trustmpc_{name}_watchdog"
        self._can_restore, self._deadline = False, None

    def install(self, restoring_actions: list[dict[str, Any]], times: list[str]) -> None:
        """Save the blueprints, and make whichever helpers are absent. A new switch is off."""
        client, title = self.client, f"trustmpc {self.name}"
        for file, domain in DOMAINS.items():
            place = {"domain": domain, "path": f"trustmpc/{file}"}
            if place["path"] not in client.ask("blueprint/list", domain=domain):
                client.ask("blueprint/save", **place, yaml=blueprint_text(file))
        if client.rest("GET", f"states/{self.switch}") is None:
            client.ask("input_boolean/create", name=f"{title} control")
        if client.rest("GET", f"states/{self.timer}") is None:
            client.ask("timer/create", name=f"{title} watchdog", restore=True)
        self._can_restore = bool(restoring_actions)
        if not self._can_restore:
            return
        inputs = {"control": self.switch, "timer": self.timer, "restore": restoring_actions}
        blueprint = {"path": "trustmpc/watchdog.yaml", "input": inputs | {"times": times}}
        path = f"config/automation/config/trustmpc_{self.name}_watchdog"
        with suppress(RefusedError):  # `check` tells the user how to add it by hand.
            if (client.rest("GET", path) or {}).get("use_blueprint") != blueprint:
                automation = {"alias": f"{title} watchdog", "use_blueprint": blueprint}
                client.rest("POST", path, automation)

    def check(self) -> None:
        """Refuse to control unless the watchdog could put things back."""
        if not self._can_restore:
            raise Fault(f"the config's [{self.name}] has no scripts, so it can only watch")
        if self.client.state(self.automation)["state"] != "on":
            raise Fault(
                f"{self.automation} is off or absent; turn it on, or make it from the blueprint"
            )

    def switch_is_on(self) -> bool:
        return bool(self.client.state(self.switch)["state"] == "on")

    def arm(self) -> None:
        self.client.action("timer.start", entity_id=self.timer, duration=self.seconds)
        self._deadline = self._runs_out()
        if self._deadline is None:
            raise Fault(f"{self.timer} does not start; restart the service to make it again")

    def disarm(self) -> None:
        self.client.action("timer.cancel", entity_id=self.timer)

    def is_armed(self) -> bool:
        return self._runs_out() is not None

    def is_as_armed(self) -> bool:
        """Tell whether the timer runs as we left it. If not, the automation may have acted."""
        return self._runs_out() == self._deadline

    def _runs_out(self) -> Any:
        return self.client.state(self.timer)["attributes"].get("finishes_at")
