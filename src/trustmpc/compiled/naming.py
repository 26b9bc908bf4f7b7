"""The names under which parts are saved. They follow what a part is, and not who holds it."""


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
        Attributes that only link one step to the next, such as a warm start. `replace` starts them
        afresh if their shape changes, where for any other field it refuses.
    names
        Attributes with their names in files. For an attribute that holds a part, the name goes
        before those of all fields inside, which tells two parts of one kind apart.
    """

    def __init__(
        self, group: str = "", /, *, version: int = 0, transient: tuple[str, ...] = (), **names: str
    ) -> None:
        self.group, self.version, self.transient, self.names = group, version, transient, names

    def under(self, parent: "Saved") -> "Saved":
        """Return these names together with those of a parent class."""
        return Saved(
            self.group or parent.group,
            version=self.version or parent.version,
            transient=parent.transient + self.transient,
            **parent.names | self.names,
        )
