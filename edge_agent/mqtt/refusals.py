"""Topics that the broker has refused get a rest.

Mosquitto hangs up after each refusal, so without one a single wrong line in its ACL would silence every topic.
"""

FIRST_REST_S, LONGEST_REST_S = 5.0, 300.0


class Refusals(dict[str, tuple[float, float]]):
    """Topic -> when its rest ends, and how long that rest is."""

    def note(self, topic: str, at: float) -> None:
        if not self.resting(topic, at):
            until, rest_s = self.get(topic, (at, 0))
            rest_s = min(2 * rest_s, LONGEST_REST_S) if rest_s and at - until < LONGEST_REST_S else FIRST_REST_S
            self[topic] = at + rest_s, rest_s

    def resting(self, topic: str, at: float) -> bool:
        return topic in self and at < self[topic][0]
