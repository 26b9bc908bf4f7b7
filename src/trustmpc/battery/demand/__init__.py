"""Planning under demand charges. docs/demand-charges.md describes the method.

`analogs` turns past days into scenarios of the next one. `least_peaks` finds the lowest peaks that
the battery could have held on those days, from which `outlook` estimates what a higher peak would
cost by the end of its period. `planning` holds both. For an inverter that keeps an import cap,
`reserve` turns them into a value of stored energy, and `capping` hands that to the planner and
chooses the cap. For any other, `pricing` adds the risk of a new peak to the cost of each command.

`optimum` is the least bill with hindsight, which `program` solves. Throughout, `c` is the index of
one of the tariff's demand charges.
"""
