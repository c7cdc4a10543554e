from kvhaul._native import Code, Remedy, remedy_of


class Error(Exception):
    """A call or a transfer has failed. `remedy` says what a scheduler can do about it."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    @property
    def remedy(self) -> Remedy:
        return remedy_of(self.code)

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


class InvalidArgumentError(Error, ValueError):
    """The call itself is wrong. Nothing was started."""


def error_of(code: Code, message: str) -> Error:
    return (InvalidArgumentError if code is Code.INVALID_ARGUMENT else Error)(code, message)


def invalid(message: str) -> Error:
    return error_of(Code.INVALID_ARGUMENT, message)
