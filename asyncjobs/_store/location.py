"""Where the database is, read from a URL in libpq's or SQLAlchemy's spelling.

A mistyped URL can put a password anywhere, so errors here quote nothing after the scheme.
"""

import os
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlencode

from asyncjobs._errors import ConfigurationError

_EXPECTED = "write postgresql://user:password@host/database or sqlite:///path/to/app.db"
_ESCAPE = "in a user name, password or parameter, write @ as %40, / as %2F, ? as %3F, & as %26 and % as %25"

_URL = re.compile(r"([a-z][a-z0-9]*)(?:\+\w+)?://(.*)", re.IGNORECASE)
_BROWSER_URL = re.compile(r"browser:(?://)?(.*)", re.IGNORECASE)
# As in SQLAlchemy, a user name may hold @ and a password anything but @.
_CREDENTIALS = re.compile(r"(?:([^:/]*)(?::([^@]*))?@)?(.*)")
_HOST = re.compile(r"(?:\[([^\[\]]+)\]|([^:\[\]]*))(?::([^:]*))?")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")

_SSL_MODES = {
    **{mode: mode for mode in ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")},
    **dict.fromkeys(("true", "1", "yes", "on"), "require"),
    **dict.fromkeys(("false", "0", "no", "off"), "disable"),
}
_SYNONYMS = {
    "ssl": "sslmode",
    "database": "dbname",
    "prepared_statement_cache_size": "statement_cache_size",
}
# asyncpg sends each parameter that it does not know to the server, which then refuses the connection.
# These only tune another client, so they are left out.
_CLIENT_TUNING = re.compile(
    r"(connect_|command_|tcp_user_)?timeout|keepalives(_idle|_interval|_count)?|fallback_application_name"
    r"|load_balance_hosts|sslcompression|sslsni|gssdelegation|async_fallback|prepare_threshold"
    r"|max_cached_statement_lifetime|max_cacheable_statement_size"
)
# These can demand a protection that asyncpg lacks. Only the values that demand nothing may be left out.
_PROTECTIONS = {
    "channel_binding": ("disable", "prefer"),
    "gssencmode": ("disable", "prefer"),
    "sslcertmode": ("allow",),
    "requiressl": ("0",),
    "require_auth": (),
    "requirepeer": (),
    "sslcrldir": (),
    "hostaddr": (),
}


@dataclass(frozen=True, slots=True)
class PostgresLocation:
    """A PostgreSQL database. `dsn` is for asyncpg, and `display` for people."""

    dsn: str = field(repr=False)
    display: str
    statement_cache_size: int | None = None


@dataclass(frozen=True, slots=True)
class SqliteLocation:
    """A SQLite file, by its absolute path."""

    path: str

    @property
    def display(self) -> str:
        return f"sqlite:///{self.path}"


@dataclass(frozen=True, slots=True)
class BrowserLocation:
    """A SQLite database in the browser's storage, by its name within the page's origin."""

    name: str

    @property
    def display(self) -> str:
        return f"browser://{self.name}"


def parse_location(url: str | os.PathLike[str]) -> PostgresLocation | SqliteLocation | BrowserLocation:
    """Read a database URL, or the path object of a SQLite file."""
    if isinstance(url, os.PathLike):
        return _sqlite_file(os.fsdecode(url))
    if not isinstance(url, str):
        raise ConfigurationError(f"The database must be a URL, not {type(url).__name__}: {_EXPECTED}")
    text = url.strip()
    if text[:1] in ("'", '"') and text[0] == text[-1]:
        text = text[1:-1].strip()
    if _UNPRINTABLE.search(text):
        raise ConfigurationError("The database URL holds a line break or another unprintable character")
    if match := _BROWSER_URL.fullmatch(text):
        return _browser(match[1])
    match = _URL.fullmatch(text)
    if match is None:
        if text == ":memory:":
            raise _not_durable()
        if re.fullmatch(r"[\w ./\\~-]+\.(db|sqlite3?)", text):
            raise ConfigurationError(f"The database must be a URL: for that SQLite file, write sqlite:///{text}")
        raise ConfigurationError(f"The database must be a URL: {_EXPECTED}")
    scheme, rest = match[1].lower(), match[2]
    if scheme in ("postgres", "postgresql"):
        return _postgres(rest)
    if scheme == "sqlite":
        return _sqlite(rest)
    raise ConfigurationError(f"asyncjobs works with PostgreSQL and SQLite, not {scheme}://; {_EXPECTED}")


def require_reachable(database: object, *, pyodide: bool) -> None:
    """Refuse a database that cannot work where this Python runs."""
    if isinstance(database, BrowserLocation):
        if not pyodide:
            raise ConfigurationError(f"{database.display} exists only in a browser, under Pyodide; here, {_EXPECTED}")
    elif pyodide:
        advice = "write browser://NAME, which is SQLite in the browser's storage"
        if not isinstance(database, SqliteLocation):
            raise ConfigurationError(f"Pyodide cannot reach PostgreSQL: {advice}")
        # Nobody counts on a temporary file, such as that of testing.fake, to last.
        if not Path(database.path).is_relative_to(tempfile.gettempdir()):
            raise ConfigurationError(f"Under Pyodide a file is lost with the page, and its jobs with it: {advice}")


def _browser(rest: str) -> BrowserLocation:
    name = rest.strip().strip("/").lower()
    if not re.fullmatch(r"[a-z0-9._-]+", name):
        raise ConfigurationError(
            "A browser database needs a name made of letters, digits, dots, dashes and underscores: browser://my-app"
        )
    return BrowserLocation(name)


def _sqlite(rest: str) -> SqliteLocation:
    path, _, query = rest.partition("?")
    options = dict(_parameters(query))
    if path == ":memory:" or options.get("mode") == "memory" or options.get("vfs") == "memdb":
        raise _not_durable()
    if path and not path.startswith("/"):
        raise ConfigurationError(
            "A SQLite URL takes three slashes before a relative path (sqlite:///app.db) "
            "and four before an absolute one (sqlite:////var/lib/app.db)"
        )
    if options.get("mode") == "ro" or "immutable" in options:
        raise ConfigurationError("The SQLite URL asks for a read-only database, but a queue must write to it")
    path = _unescape(path[1:])
    return _sqlite_file(re.sub(r"^file:(//(localhost)?(?=/))?", "", path) if "uri" in options else path)


def _sqlite_file(path: str) -> SqliteLocation:
    if path in ("", ":memory:", "file::memory:"):
        raise _not_durable()
    if "\0" in path:
        raise ConfigurationError("The path of a SQLite file cannot hold a NUL character")
    return SqliteLocation(os.path.abspath(os.path.expanduser(path)))


def _not_durable() -> ConfigurationError:
    return ConfigurationError(
        "An in-memory SQLite database is not durable: name a file (sqlite:///app.db), "
        "or use asyncjobs.testing.fake in tests"
    )


def _postgres(rest: str) -> PostgresLocation:
    user, password, address = _split_credentials(rest)
    address, _, query = address.partition("?")
    authority, _, database = address.partition("/")
    parameters = _parameters(query)
    options = _driver_options(parameters)

    # As in libpq, a parameter overrides the same part of the address.
    user = options.pop("user", user)
    password = options.pop("password", password)
    database = options.pop("dbname", _unescape(database))
    hosts = _hosts(authority, [value for key, value in parameters if key == "host"], options.pop("port", ""))
    cache_size = options.pop("statement_cache_size", None)
    if cache_size is not None and not re.fullmatch(r"[0-9]{1,9}", cache_size):
        raise ConfigurationError("statement_cache_size in the database URL must be a whole number, 0 or more")

    shown = ",".join(_with_port(f"[{host}]" if ":" in host else host, port, safe="[:]") for host, port in hosts)
    if len(hosts) == 1 and not hosts[0][0]:
        # asyncpg takes the port of the default host only as a parameter.
        options["port"] = hosts.pop()[1]
    # Escaped, an IPv6 address needs no brackets, which urllib refuses in a list of hosts.
    authority = ",".join(_with_port(host, port) for host, port in hosts)
    account = quote(user, safe="")
    credentials = f"{account}:{quote(password, safe='')}" if password else account
    path = f"/{quote(database, safe='')}" if database else ""
    query = urlencode({key: value for key, value in options.items() if value}, quote_via=quote)
    return PostgresLocation(
        dsn=f"postgresql://{credentials and credentials + '@'}{authority}{path}{query and '?' + query}",
        display=f"postgresql://{account and account + '@'}{shown}{path}",
        statement_cache_size=None if cache_size is None else int(cache_size),
    )


def _split_credentials(rest: str) -> tuple[str, str, str]:
    user, password, address = _CREDENTIALS.findall(rest)[0]
    could_end_a_password = "@" in address and ":" in rest.rpartition("@")[0]
    could_be_a_parameter = re.search(r"\?\w+=", f"{user}:{password}")
    if could_end_a_password or could_be_a_parameter or "@" in address.partition("?")[0]:
        raise ConfigurationError(f"It is not clear which @ in the database URL comes before the host: {_ESCAPE}")
    return _unescape(user), _unescape(password), address


def _parameters(query: str) -> list[tuple[str, str]]:
    if not all("=" in pair for pair in query.split("&") if pair):
        raise ConfigurationError(f"Each parameter of the database URL must read name=value: {_ESCAPE}")
    _unescape(query)
    return [(key.strip().lower(), value) for key, value in parse_qsl(query)]


def _driver_options(parameters: list[tuple[str, str]]) -> dict[str, str]:
    options: dict[str, str] = {}
    for spelling, value in parameters:
        key = _SYNONYMS.get(spelling, spelling)
        if key == "sslmode":
            value = _ssl_mode(value, options.get(key))
        if (key, value) == ("sslrootcert", "system"):
            raise ConfigurationError(
                "The asyncpg driver does not know sslrootcert=system: name the file that holds the root certificates"
            )
        if key in _PROTECTIONS:
            if value.lower() not in _PROTECTIONS[key]:
                raise ConfigurationError(
                    f"The asyncpg driver cannot honour {key} in the database URL: remove it "
                    "(sslmode=verify-full checks who the server is)"
                )
        elif key != "host" and not _CLIENT_TUNING.fullmatch(key):
            options[key] = value
    return options


def _ssl_mode(typed: str, earlier: str | None) -> str:
    mode = _SSL_MODES.get(typed.strip().lower().replace("_", "-"))
    if mode is None:
        raise ConfigurationError(
            "ssl or sslmode in the database URL must be disable, allow, prefer, require, verify-ca or verify-full"
        )
    if earlier not in (None, mode):
        raise ConfigurationError("The database URL asks for two different SSL modes: keep one sslmode")
    return mode


def _hosts(authority: str, host_parameters: list[str], port_parameter: str) -> list[tuple[str, str]]:
    """Return each host with its port. An empty one is left to the driver's defaults."""
    hosts = [(_unescape(host), port) for host, port in map(_split_port, authority.split(","))]
    if host_parameters:
        default_port = hosts[0][1]
        named = map(_split_port, ",".join(host_parameters).split(","))
        hosts = [(host, port or default_port) for host, port in named]
    if port_parameter:
        ports = port_parameter.split(",")
        if len(ports) not in (1, len(hosts)):
            raise ConfigurationError("The database URL must give one port, or one for each host")
        hosts = [(host, ports[index % len(ports)]) for index, (host, _) in enumerate(hosts)]
    for host, port in hosts:
        if port and not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise ConfigurationError(f"The port in the database URL must be a number from 1 to 65535; {_EXPECTED}")
        if not host and len(hosts) > 1:
            raise ConfigurationError("The list of hosts in the database URL has an empty entry")
    return hosts


def _split_port(address: str) -> tuple[str, str]:
    # A socket's folder may hold colons (Cloud SQL's does), and so may a bare IPv6 address.
    if address.startswith("/") or re.fullmatch(r"(?i)[0-9a-f:]*::[0-9a-f:.]*|([0-9a-f]+:){7}[0-9a-f]+", address):
        return address, ""
    match = _HOST.fullmatch(address.strip())
    if match is None:
        raise ConfigurationError(f"The host in the database URL must read host, host:port or [IPv6]:port; {_EXPECTED}")
    return match[1] or match[2], match[3] or ""


def _with_port(host: str, port: str, safe: str = "") -> str:
    return quote(host, safe=safe) + (port and f":{port}")


def _unescape(text: str) -> str:
    # Decoding strictly would raise an error that carries the text.
    plain = unquote(text, errors="surrogateescape")
    if re.search(r"[\x00\ud800-\udfff]", plain):
        raise ConfigurationError(f"The database URL has a % escape that is not text: {_ESCAPE}")
    return plain
