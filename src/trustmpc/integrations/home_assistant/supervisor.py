"""Step one controller, send its commands while that is safe, and show what it does."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from trustmpc.errors import TrustMPCError
from trustmpc.integrations.home_assistant.client import RefusedError, UnreachableError
from trustmpc.integrations.home_assistant.config import Config
from trustmpc.integrations.home_assistant.equipment import Entities, Equipment, Fault, Paused
from trustmpc.integrations.home_assistant.prices import PriceSensor
from trustmpc.integrations.home_assistant.watchdog import Watchdog
from trustmpc.live import Live, save
from trustmpc.saving import replace_file

log = logging.getLogger("trustmpc.home_assistant")

TRAINING = pd.Timedelta(days=365)
# The flags of a live answer that mean that its command must not be sent.
FAULTS = {
    "PRICE_MISSING": "there is no price for this step; check the price sensor",
    "FEED_REJECTED": "a price or a load is implausible; check the sensors and their units",
}


class Supervisor:
    """It fails to normal: whatever goes wrong in a step, the equipment is restored.

    Attributes
    ----------
    notes
        What outlasts a restart, besides the live file: the `settings` that the controller was
        trained for, the latest `step`, whether it was `played`, whether the equipment has been
        `commanded` since we last restored it, and the savings.
    sent
        The command that the equipment has from us, or None if it is on its own.
    """

    def __init__(self, equipment: Equipment, config: Config, now: pd.Timestamp) -> None:
        self.equipment, self.config, self.client = equipment, config, equipment.client
        self.watchdog = Watchdog(self.client, equipment.name, config.step)
        self.prices = {name: PriceSensor(self.client, e) for name, e in config.prices.items()}
        self.path = config.path.with_suffix(f".{equipment.name}.tmpc")
        self.notes = _read_notes(self.path.with_suffix(".json"))
        self.sent: dict[str, Any] | None = None
        self.fault = ""
        self._seen: tuple[Any, bool] = (pd.NaT, False)
        self._shown: Entities = {}
        self._is_paused = False
        self.watchdog.install(equipment.restoring_actions(), equipment.restoring_times())
        self.live = self._open(now)

    def poll(self, now: pd.Timestamp) -> None:
        """Act if a step has begun, the switch has moved, or the watchdog has stepped in."""
        wanted = self.watchdog.switch_is_on()
        if self.sent is not None and not self.watchdog.is_as_armed():
            self.sent = None
        elif (now, wanted) == self._seen:
            return
        self._seen, answer, fault = (now, wanted), None, ""
        try:
            answer = self._step(now, wanted)
            if wanted and self.notes["played"]:
                self._send(self.equipment.command(answer))
            else:
                self.release()
        except UnreachableError:
            raise
        except Exception as error:
            is_ours, self._is_paused = isinstance(error, TrustMPCError), isinstance(error, Paused)
            answer, fault = None, str(error) if is_ours else f"{type(error).__name__}: {error}"
            self.notes["played"] = False
            if fault != self.fault:
                log.warning("Back to normal: %s", fault, exc_info=not is_ours)
            with suppress(RefusedError):  # The watchdog stays armed, and keeps trying.
                self.release()
        self.fault = fault
        with suppress(OSError):  # A full disk has already failed the step.
            self._write_notes()
        self._publish(now, answer, wanted)

    def release(self) -> None:
        """Put the equipment back to normal, if it may have a command of ours.

        A timer that has stopped is no proof that the watchdog has done so: the user may have
        turned the automation off, or deleted the timer.
        """
        self.sent, notes = None, self.notes
        if self.equipment.restoring_actions() and (notes["commanded"] or self.watchdog.is_armed()):
            notes["played"] = False
            self.equipment.restore()
            notes["commanded"] = False
            self.watchdog.disarm()

    def stop(self, now: pd.Timestamp) -> None:
        self.release()
        self._write_notes()
        self.fault, self._is_paused = "the service has stopped", False
        self._publish(now, None, False)

    def _step(self, now: pd.Timestamp, wanted: bool) -> dict[str, Any]:
        """Return the step's answer. Whether it is for real is decided once, as the step begins."""
        notes, is_new = self.notes, now.isoformat() != self.notes["step"]
        controlling = wanted and (is_new or notes["played"])
        if wanted:
            self.watchdog.check()
        message = self.equipment.read(now, controlling)
        for name, sensor in self.prices.items():
            message[name] = sensor.published(now, self.config.step) or None
        if controlling and is_new and not (notes["played"] and self.watchdog.is_armed()):
            self.equipment.restore()  # Control starts only if the way back works.
            with self.live.editing() as controller:
                self.equipment.take_over(controller, now)
        answer = self.live.update(now, **message)
        if (total := answer.get("saving")) is not None:
            if notes["total"] is not None:
                notes["saved" if notes["played"] else "would_have_saved"] += total - notes["total"]
            notes["total"] = total
        notes["step"], notes["played"] = now.isoformat(), controlling
        for flag in FAULTS.keys() & answer["status"]:
            raise Fault(FAULTS[flag])
        return answer

    def _send(self, command: dict[str, Any]) -> None:
        self.watchdog.arm()
        if command != self.sent:
            self.notes["commanded"] = True
            self.equipment.send(command)
            self.sent = command
            log.info("Sent %s", command)

    def _open(self, now: pd.Timestamp) -> Live:
        """Open the saved controller. Train one first if there is none for these settings."""
        config, zone = self.config, str(now.tz)
        table = config.tables[self.equipment.name]
        settings = repr((config.step, config.tariff.arguments(), config.prices, table, zone))
        if self.notes["settings"] == settings:
            try:
                return Live(self.path, zone)
            except (FileNotFoundError, TrustMPCError) as error:
                log.warning("Training again, since %s", error)
        edges = pd.date_range(end=now, periods=TRAINING // config.step + 1, freq=config.step)
        prices = {name: sensor.recorded(edges) for name, sensor in self.prices.items()}
        tariff = config.tariff.replace(timezone=config.tariff.timezone or zone)
        controller, result = self.equipment.train(edges, tariff, pd.DataFrame(prices, edges[:-1]))
        save(controller, self.path, now)
        self.notes |= {"settings": settings, "history": result, "total": None, "step": None}
        self.notes["played"] = False
        self._write_notes()
        log.info("%s", result)
        return Live(self.path, zone)

    def _write_notes(self) -> None:
        replace_file(self.path.with_suffix(".json"), json.dumps(self.notes, indent=1).encode())

    def _publish(self, now: pd.Timestamp, answer: dict[str, Any] | None, wanted: bool) -> None:
        notes, name = self.notes, self.equipment.name
        idle = "starting with the next step" if wanted else "watching"
        halted = "paused" if self._is_paused else "fault"
        status = halted if self.fault else idle if self.sent is None else "controlling"
        money = {"device_class": "monetary", "unit_of_measurement": self.client.config["currency"]}
        money |= {"would_have_saved": round(notes["would_have_saved"], 2)}
        entities = self.equipment.entities(now, answer) | {
            "status": (status, {"step": now.isoformat()}),
            "saving": (round(notes["saved"], 2), money | {"history": notes["history"]}),
            "guarantee": (answer and answer["guarantee"], {"flags": answer and answer["status"]}),
            "fault": (self.fault or "none", {}),
        }
        for word, (state, attributes) in entities.items():
            named = {"friendly_name": f"trustmpc {name} {word}"} | attributes
            if self._shown.get(word) != (state, attributes):
                self.client.publish(f"sensor.trustmpc_{name}_{word}", state, named)
        self._shown = entities


def _read_notes(path: Path) -> dict[str, Any]:
    notes = dict.fromkeys(("settings", "history", "step", "total"), None)
    notes |= {"played": False, "commanded": False, "saved": 0.0, "would_have_saved": 0.0}
    with suppress(FileNotFoundError, ValueError):
        notes |= json.loads(path.read_bytes())
    return notes
