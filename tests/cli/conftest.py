from tests.cli.timed import machine, photos

__all__ = ["machine", "photos"]
