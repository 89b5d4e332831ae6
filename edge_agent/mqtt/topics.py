"""The gateway's own topics."""


class Topics:
    def __init__(self, gateway: str) -> None:
        root = f"edge/{gateway}"
        self.status, self.health = f"{root}/status", f"{root}/health"
        self.events, self.reply = f"{root}/events", f"{root}/reply"
        # Each of these is followed by a name.
        self.readings, self.backlog = f"{root}/readings/", f"{root}/backlog/"
        self.forecast, self.estimate = f"{root}/forecast/", f"{root}/estimate/"
        self.command, self.state, self._alarm = f"{root}/command/", f"{root}/state/", f"{root}/alarm/"

    def alarm(self, source: str, kind: str) -> str:
        return f"{self._alarm}{source}/{kind}"
