"""How parts are saved and handed over. Names follow what a part is, and not who holds it."""


class Saved:
    """Names a part's `Kept` fields in saved files. Set it as the class attribute `saved`.

    A field is saved as "group/field". Once released these names are fixed, so whoever renames an
    attribute lists it here with the name that it had.

    Parameters
    ----------
    group
        Any number of classes may share one. A subclass keeps its parent's unless it gives its own.
    version
        Makes the part a learner: it and all that it holds are saved apart, under the group's name
        and this version.
    transient
        Attributes that only link one step to the next, such as a warm start. `replace` lets their
        shape change, where for any other field it refuses.
    costs, modelled
        When `replace` changes the plant's dynamics or weights, the first are converted to the new
        unit of cost, and the second, which were computed from the old model, start afresh.
    names
        Attributes with their names in files. For an attribute that holds a part, the name goes
        before those of all fields inside, which tells two parts of one kind apart.
    """

    def __init__(
        self,
        group: str = "",
        /,
        *,
        version: int = 0,
        transient: tuple[str, ...] = (),
        costs: tuple[str, ...] = (),
        modelled: tuple[str, ...] = (),
        **names: str,
    ) -> None:
        self.group, self.version, self.names = group, version, names
        self.transient, self.costs, self.modelled = transient, costs, modelled

    def under(self, parent: "Saved") -> "Saved":
        """Return these names together with those of a parent class."""
        return Saved(
            self.group or parent.group,
            version=self.version or parent.version,
            transient=parent.transient + self.transient,
            costs=parent.costs + self.costs,
            modelled=parent.modelled + self.modelled,
            **parent.names | self.names,
        )
