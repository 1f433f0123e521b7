"""The actor through which the first worker and the command talk. It imports little, so it starts at once."""

from raygan.training.progress import Progress

News = Progress | str


class Switchboard:
    def __init__(self) -> None:
        self._news: list[News] = []
        self._is_leaving = False

    def post(self, news: News) -> bool:
        """The answer is whether to save and leave."""
        self._news.append(news)
        return self._is_leaving

    def collect(self, is_leaving: bool) -> list[News]:
        news, self._news, self._is_leaving = self._news, [], is_leaving
        return news
