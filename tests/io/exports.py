"""One home's four days, written as utilities and inverters export them."""

import numpy as np
import pandas as pd

TIMES = pd.date_range("2025-02-13", periods=192, freq="30min")
ENDS = TIMES + pd.Timedelta("30min")
_RNG = np.random.default_rng(0)
_HOURS = (TIMES.hour + TIMES.minute / 60).to_numpy()
LOAD = _RNG.uniform(0.1, 0.6, 192).round(3)  # All in kWh for each half hour.
SOLAR = (np.cos((_HOURS - 12) / 24 * 2 * np.pi) - 0.3).clip(0).round(3) * 2
IMPORT, EXPORT = (LOAD - SOLAR).clip(0).round(3), (SOLAR - LOAD).clip(0).round(3)
NET = LOAD - SOLAR
DAY = (_HOURS >= 7) & (_HOURS < 22)
CHARGE, DISCHARGE = (EXPORT / 2).round(3), (IMPORT / 2 * (_HOURS > 17)).round(3)


def csv(columns, above="", **form):
    return above + pd.DataFrame(columns).to_csv(index=False, lineterminator="\n", **form)


def long(labelled, **columns):
    """A row for each time and label, in the order of time. A NaN has no row."""
    parts = [pd.DataFrame({**columns, "label": k, "value": v}) for k, v in labelled.items()]
    return pd.concat(parts).dropna().sort_index(kind="stable")


def net_kwh(meter):
    assert not meter.series.actual.interpolated.any()
    return np.asarray(meter.series.actual) @ [1, -1][: len(meter.series.channels)] / 2


def only(where, values):
    return np.where(where, values, np.nan)


def total(values, start=4000):
    return (start + np.r_[0, np.cumsum(values)]).round(3)


def registers_in_rows(unit="kWh"):
    labelled = {
        f"{flow} {name}": only(where, values * (1000 if unit == "Wh" else 1))
        for flow, values in (("Afname", IMPORT), ("Injectie", EXPORT))
        for name, where in (("Dag", DAY), ("Nacht", ~DAY))
    }
    times = {
        f"{side} ({part})": stamps.strftime(form)
        for side, stamps in (("Van", TIMES), ("Tot", ENDS))
        for part, form in (("datum", "%d-%m-%Y"), ("tijdstip", "%H:%M:%S"))
    }
    frame = long(labelled, **times, EAN='="5414"').rename(columns={"value": "Volume"})
    status = np.where(frame.Volume > 0, "Uitgelezen", "Geen verbruik")
    return csv(frame.assign(Eenheid=unit, Status=status), sep=";", decimal=",")


def labels_state_the_unit():
    labelled = {
        "Active Import Interval (kW)": 2 * IMPORT,
        "Active Export Interval (kW)": 2 * EXPORT,
    }
    times = {"MPRN": 10001, "Read Date and End Time": ENDS.strftime("%d-%m-%Y %H:%M")}
    return csv(long(labelled, **times)[::-1].rename(columns={"value": "Read Value"}))


def labels_in_blocks():
    times = {
        "ESIID": "'1008901",
        "USAGE_DATE": TIMES.strftime("%m/%d/%Y"),
        "REVISION_DATE": "02/18/2025 07:12:40",
        "USAGE_START_TIME": TIMES.strftime("%H:%M"),
        "USAGE_END_TIME": ENDS.strftime("%H:%M"),
    }
    frame = long({"Consumption": IMPORT, "Surplus Generation": EXPORT}, **times)
    return csv(frame.sort_values("label", kind="stable").rename(columns={"value": "USAGE_KWH"}))


def headers_for_each_day():
    text = 'Energy Usage Information\n"For location: 12 W MAIN ST"\n\nDetailed Usage\n'
    periods = TIMES.astype(str) + "\N{NO-BREAK SPACE}to " + ENDS.astype(str)
    for day in np.arange(192).reshape(4, 48):
        for flow, values in (("Delivered", IMPORT), ("Received", EXPORT)):
            columns = {
                f"Energy  {flow} time period": periods[day],
                f"Usage {flow}(Real energy in kilowatt-hours)": values[day],
                "Reading quality": "",
            }
            text += csv(columns, f'\n"Data for period starting: {TIMES[day[0]]}  for 24 hours"\n')
    return text


def titled_blocks():
    blocks = (("Import", IMPORT), ("Export", EXPORT))
    return "".join(csv({"Time": TIMES, "kWh": v}, f"{title}\n") + "\n" for title, v in blocks)


def history():
    """Home Assistant's history: a row whenever a total changes, a few seconds after the poll."""
    stamps = TIMES.append(ENDS[-1:]) + pd.to_timedelta(np.r_[0, _RNG.uniform(0, 2, 191), 0], "s")
    rows = ["entity_id,state,last_changed"]
    for name, values in (("grid_import", IMPORT), ("grid_export", EXPORT), ("pv_yield", SOLAR)):
        changed = np.r_[True, values > 0]
        found = zip(total(values)[changed], stamps[changed], strict=True)
        rows += [f"sensor.{name},{v},{t.isoformat(timespec='milliseconds')}Z" for v, t in found]
    return "\n".join(
        [*rows[:9], "sensor.grid_import,unavailable,2025-02-13T03:40:00.000Z", *rows[9:]]
    )


def energy_download(with_total):
    rows = {
        "sensor.t1,grid_consumption,kWh": (IMPORT - DISCHARGE) * DAY,
        "sensor.t2,grid_consumption,kWh": (IMPORT - DISCHARGE) * ~DAY,
        "sensor.t1_cost,grid_consumption_cost,EUR": IMPORT * 0.3,
        "sensor.out,grid_return,kWh": EXPORT - CHARGE,
        "sensor.b1,battery_in,kWh": CHARGE,
        "sensor.b2,battery_out,kWh": DISCHARGE,
        "sensor.east,solar_production,kWh": SOLAR / 2,
        "sensor.west,solar_production,kWh": SOLAR / 2,
        "sensor.gas,gas_consumption,kWh": LOAD * 3,
        "sensor.oven,device_consumption,kWh": LOAD / 5,
        ",calculated_consumed_grid,kWh": IMPORT - DISCHARGE,
        ",calculated_solar_to_grid,kWh": EXPORT - CHARGE,
    } | ({",calculated_total_consumption,kWh": LOAD} if with_total else {})
    rows = {"entity_id,type,unit": TIMES.strftime("%Y-%m-%dT%H:%M:00.000Z"), **rows}
    return "".join(f"{start},{','.join(map(str, cells))}\n" for start, cells in rows.items())


def nem12():
    """Two files in one. The meter changes to five minutes, and one day is revised."""

    def channel(suffix, unit, values, days, split=1):
        cells = np.repeat(values / split, split).reshape(4, -1)
        return f"200,4100000001,E1E2B1Q1,{suffix},{suffix},,M1,{unit},{30 // split},\n" + "".join(
            f"300,2025021{3 + day},{','.join(map(str, cells[day]))},A,,,20250218030000,\n"
            for day in days
        )

    text = "100,NEM12,202502180300,MDP,RET\n" + channel("E1", "KWH", IMPORT + 9, [0])
    for days, split in (([0, 1], 1), ([2, 3], 6)):
        text += channel("E1", "KWH", IMPORT * 0.75, days, split)
        text += channel("E2", "WH", IMPORT * 250, days) + channel("Q1", "KVARH", LOAD, days)
        text += channel("B1", "KWH", EXPORT, days, split) + "900\n100,NEM12,202502180300,MDP,RET\n"
    return text


def green_button():
    """Linked entries, with the reading types last, gas beside electricity, and a local clock."""
    starts = TIMES.tz_localize("America/New_York").as_unit("s").astype("int64")

    def entry(content, own, *related):
        links = [f'<link rel="related" href="{href}"/>' for href in related]
        links = "".join([f'<link rel="self" href="{own}"/>', *links])
        return f"<entry>{links}<content>{content}</content></entry>"

    def espi(name, **fields):
        return f"<e:{name}>{''.join(f'<e:{k}>{v}</e:{k}>' for k, v in fields.items())}</e:{name}>"

    entries, kinds = [entry(espi("LocalTimeParameters", dstOffset=3600, tzOffset=-18000), "L")], []
    for n, (point, flow, uom, kwh) in enumerate(
        [(7, 1, 169, LOAD), (8, 19, 72, EXPORT), (8, 1, 72, IMPORT)]
    ):
        own = f"UsagePoint/{point}/MeterReading/{n}"
        period = "<e:duration>1800</e:duration><e:start>{}</e:start>".format
        readings = (
            espi("IntervalReading", timePeriod=period(start), value=round(value * 1e6))
            for start, value in zip(starts, kwh, strict=True)
        )
        entries.append(entry("<e:MeterReading/>", own, f"{own}/IntervalBlock", f"Type/{n}"))
        block = f"<e:IntervalBlock>{''.join(readings)}</e:IntervalBlock>"
        entries.append(entry(block, f"{own}/IntervalBlock/1"))
        kind = espi("ReadingType", flowDirection=flow, powerOfTenMultiplier=-3, uom=uom)
        kinds.append(entry(kind, f"Type/{n}"))
    spaces = 'xmlns="http://www.w3.org/2005/Atom" xmlns:e="http://naesb.org/espi"'
    return f"<feed {spaces}>{''.join(entries + kinds)}</feed>"


def _time(**columns):
    return {"time": TIMES, **columns}


_CLOSING = {"Datum": TIMES.strftime("%d.%m.%Y"), "Uhrzeit": ENDS.strftime("%H:%M")}
_READINGS = {"time": TIMES.append(ENDS[-1:])}

# Each gives the net load, LOAD - SOLAR.
SOLAR_HOMES = {
    "registers in rows": registers_in_rows(),
    "registers in rows, in Wh": registers_in_rows("Wh"),
    "labels state the unit": labels_state_the_unit(),
    "labels in blocks": labels_in_blocks(),
    "headers for each day": headers_for_each_day(),
    "titled blocks": titled_blocks(),
    "energy download": energy_download(True),
    "energy download of a battery": energy_download(False),
    "nem12": nem12(),
    "green button.xml": green_button(),
    "a row of units": csv(
        {
            "Datum und Uhrzeit": ["[dd.MM.yyyy HH:mm]", *TIMES.strftime("%d.%m.%Y %H:%M")],
            "Gesamt Erzeugung": ["[Wh]", *1000 * SOLAR],
            "Gesamt Verbrauch": ["[Wh]", *1000 * LOAD],
            "Eigenverbrauch": ["[Wh]", *1000 * (LOAD - IMPORT)],
            "Energie ins Netz eingespeist": ["[Wh]", *1000 * EXPORT],
            "Energie vom Netz bezogen": ["[Wh]", *1000 * IMPORT],
        }
    ),
    "every flow": csv(
        {
            "Date/Time": TIMES.strftime("%m/%d/%Y %H:%M"),
            "Energy Produced (Wh)": 1000 * SOLAR,
            "Energy Consumed (Wh)": 1000 * LOAD,
            "Exported to Grid (Wh)": 1000 * (EXPORT - CHARGE),
            "Imported from Grid (Wh)": 1000 * (IMPORT - DISCHARGE),
            "Stored in batteries (Wh)": 1000 * CHARGE,
            "Discharged from batteries (Wh)": 1000 * DISCHARGE,
        }
    ),
    "home and grid": csv(
        {
            "Date time": TIMES.strftime("%Y-%m-%dT%H:%M:00-08:00"),
            "Home (kW)": 2 * LOAD,
            "Solar (kW)": 2 * SOLAR,
            "Powerwall (kW)": 2 * (DISCHARGE - CHARGE),
            "Grid (kW)": 2 * (LOAD - SOLAR - DISCHARGE + CHARGE),
            "Energy Remaining (%)": 50,
        }
    ),
    "no solar rows at night": csv(_time(consumption_w=2000 * LOAD, pv_w=only(SOLAR, 2000 * SOLAR))),
    "negative exports": csv(_time(**{"From Grid (kWh)": IMPORT, "To Grid (kWh)": -EXPORT})),
    "blank registers": csv(
        _time(
            import_peak_kwh=only(DAY, IMPORT),
            import_off_peak_kwh=only(~DAY, IMPORT),
            export_kwh=EXPORT,
        )
    ),
    "blank for no export": csv(_time(grid_supply_kwh=IMPORT, feed_in_kwh=only(EXPORT, EXPORT))),
    "usage and export": csv(_time(**{"Usage (kWh)": IMPORT, "Export (kWh)": EXPORT})),
    "a date's last stamp is 00:00": csv(
        {**_CLOSING, "Bezug (kWh)": IMPORT, "Einspeisung (kWh)": EXPORT}, sep=";", decimal=","
    ),
    "phases": csv(
        _time(
            **{f"Import L{n} (Wh)": IMPORT * 500 for n in (1, 2)}, **{"Export (Wh)": EXPORT * 1e3}
        )
    ),
}
# The same, with cumulative=True.
TOTALS = {
    "history": history(),
    "an idle register": csv(
        {
            **_READINGS,
            "Import T1 kWh": total(IMPORT * ~DAY),
            "Import T2 kWh": total(IMPORT * DAY),
            "Export T1 kWh": total(0 * EXPORT),
            "Export T2 kWh": total(EXPORT),
            "L1 max W": 900,
        }
    ),
    "codes": csv({**_READINGS, "1.8.0 [kWh]": total(IMPORT), "2.8.0 [kWh]": total(EXPORT, 0)}),
}
# Each gives LOAD.
PLAIN_HOMES = {
    "a unit column, and gas": csv(
        long(
            {"Electric usage": LOAD, "Natural gas usage": only(_HOURS == 0, 2.0)},
            DATE=TIMES.strftime("%Y-%m-%d"),
            **{"START TIME": TIMES.strftime("%H:%M")},
        )
        .rename(columns={"label": "TYPE", "value": "USAGE"})
        .assign(UNITS=lambda f: np.where(f.TYPE == "Electric usage", "kWh", "therms"), COST="$0.1"),
        "Name,A B\nAddress,12 W MAIN ST\n\n",
    ),
    "one unit in a column": csv(_time(USAGE=LOAD * 1000, UNITS="Wh", COST=0.1)),
    "watts in the preamble": csv(
        {
            "Horodate": ENDS.strftime("%Y-%m-%dT%H:%M:00+01:00"),
            "Valeur": (2000 * LOAD).round().astype(int),
        },
        "Identifiant PRM;Type de donnees;Date de debut;Grandeur metier;Unite;Pas en minutes\n"
        "123;Courbe de charge;13/02/2025;Consommation;W;30\n",
        sep=";",
    ),
    "a unit after a colon": csv(
        {"Meter Number": "01", "Start": TIMES, "Duration": 30, "Consumed": LOAD},
        '"System size: 5 kW"\n"Total Usage: 5.4"\n"UOM: kWh"\n\n',
    ),
    "energy and power": csv(_time(**{"Usage (kWh)": LOAD, "Demand (kW)": 9 * LOAD})),
    "start and end": csv({"Consumption (kWh)": LOAD, " Start": TIMES, " End": ENDS}),
    "the only energy": csv({"Fra": TIMES, "Til": ENDS, "KWH 30": LOAD, "Temp": 4, "Gas": 1.5}),
    "iso intervals": csv(
        {"period": TIMES.strftime("%Y-%m-%dT%H:%M/") + ENDS.astype(str), "kWh": LOAD}
    ),
    **{
        f"a column for each step, from {steps[0]}": csv(
            {
                "Date": TIMES[::48].date,
                "UOM": "kWh",
                **dict(zip(steps, LOAD.reshape(4, 48).T, strict=True)),
            }
        )
        for steps in (TIMES[:48].strftime("%H:%M"), ENDS[:48].strftime("%H:%M"), range(1, 49))
    },
    "from 00:30 to 00:00": csv({"Zeit": ENDS, "Leistung [kW]": 2 * LOAD}),
    **{
        f"in {zone}": csv({"time": TIMES.strftime(f"%d-%b-%y %I:%M:%S %p {zone}"), "kWh": LOAD})
        for zone in ("CST", "Europe/Oslo", "Pacific Standard Time", "IST", "+0100 CET")
    },
}
