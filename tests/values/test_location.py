import inspect
import os
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest
from asyncpg import connect_utils
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import URL, make_url

from asyncjobs._errors import ConfigurationError
from asyncjobs._store.location import SqliteLocation, parse_location, require_reachable
from tests.values.support import SECRET, refusal

names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=12)
punctuation = st.text("@:/?#&=%[], +a1", max_size=6)


@pytest.fixture(scope="module", autouse=True)
def _without_libpq_variables():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        patch.setenv("PGSSLMODE", "disable")  # spares asyncpg the loading of certificates
        yield


def as_asyncpg_reads(url):
    """The addresses and parameters that asyncpg would connect with. Nothing connects."""
    parse = connect_utils._parse_connect_dsn_and_args
    return parse(**dict.fromkeys(inspect.signature(parse).parameters) | {"dsn": parse_location(url).dsn})


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ann:pw@db:5433/shop",
        "postgresql+asyncpg://ann:pw@db:5433/shop",
        "PostgreSQL+Psycopg2://ann:pw@db:5433/shop?",
        ' "postgresql://ann:pw@db:5433/shop"\n',
        "postgresql://?host=db&port=5433&user=ann&password=pw&dbname=shop",
        "postgresql://bob:old@other:1/x?host=db:5433&user=ann&password=pw&database=shop",
    ],
)
def test_spellings_of_one_database_give_one_location(url):
    location = parse_location(url)
    assert location.dsn == "postgresql://ann:pw@db:5433/shop"
    assert location.display == "postgresql://ann@db:5433/shop"
    assert location.statement_cache_size is None


@pytest.mark.parametrize(
    ("rest", "addresses"),
    [
        ("db/shop", [("db", 5432)]),
        ("[::1]:5433/shop", [("::1", 5433)]),
        ("/shop?host=::1", [("::1", 5432)]),
        ("a:1,[::1],[::2]:3/shop", [("a", 1), ("::1", 5432), ("::2", 3)]),
        ("ann:pw@/shop?host=a:1&host=b:2", [("a", 1), ("b", 2)]),
        ("/shop?host=a,b&port=1,2", [("a", 1), ("b", 2)]),
        ("db/shop?port=7", [("db", 7)]),
        ("/shop?host=/run/pg", ["/run/pg/.s.PGSQL.5432"]),
        ("localhost:7/shop?host=/run/pg", ["/run/pg/.s.PGSQL.7"]),
        ("%2Frun%2Fpg/shop", ["/run/pg/.s.PGSQL.5432"]),
        ("ann:pw@/shop?host=/cloudsql/project:region:name", ["/cloudsql/project:region:name/.s.PGSQL.5432"]),
    ],
)
def test_hosts_reach_the_driver(rest, addresses):
    found, parameters = as_asyncpg_reads(f"postgresql://{rest}")
    assert (found, parameters.database, parameters.server_settings) == (addresses, "shop", None)


def test_a_port_alone_applies_to_the_default_hosts():
    assert ("localhost", 7) in as_asyncpg_reads("postgresql://:7/shop")[0]


@pytest.mark.parametrize(
    ("query", "mode"),
    [
        ("ssl=true", "require"),
        ("SSL=Require", "require"),
        ("ssl=False", "disable"),
        ("ssl=verify_full", "verify-full"),
        ("ssl=1&sslmode=require", "require"),
    ],
)
def test_ssl_becomes_sslmode(query, mode):
    assert parse_location(f"postgresql://db/shop?{query}").dsn == f"postgresql://db/shop?sslmode={mode}"


@pytest.mark.parametrize("name", ["statement_cache_size", "prepared_statement_cache_size"])
def test_the_statement_cache_size_is_taken_out(name):
    location = parse_location(f"postgresql://db/shop?{name}=0")
    assert (location.statement_cache_size, location.dsn) == (0, "postgresql://db/shop")


def test_only_server_settings_are_sent_to_the_server():
    _, parameters = as_asyncpg_reads(
        "postgresql://db/shop?connect_timeout=5&keepalives=1&keepalives_idle=9&channel_binding=prefer"
        "&gssencmode=disable&target_session_attrs=any&application_name=a@b&options=-c%20work_mem%3D8MB"
    )
    assert parameters.server_settings == {"application_name": "a@b", "options": "-c work_mem=8MB"}


@given(user=names, password=names, database=names)
def test_escaped_credentials_reach_the_driver_intact(user, password, database):
    escaped = [quote(part, safe="") for part in (user, password, database)]
    _, parameters = as_asyncpg_reads("postgresql://{}:{}@db/{}".format(*escaped))
    assert (parameters.user, parameters.password, parameters.database) == (user, password, database)


@given(password=names)
def test_a_url_that_sqlalchemy_wrote_is_read_alike(password):
    url = URL.create("postgresql+asyncpg", "ann@corp", password, "db", 7, "shop")
    _, parameters = as_asyncpg_reads(url.render_as_string(hide_password=False))
    assert (parameters.user, parameters.password) == ("ann@corp", password)


@pytest.mark.parametrize("password", ["a#b", "a/b", "a?b", "a:b", "[a]", "a b", "100%", "a+b", "a&b=c", "é"])
def test_an_unescaped_password_works_as_sqlalchemy_reads_it(password):
    url = f"postgresql://ann@corp:{password}@db/shop"
    addresses, parameters = as_asyncpg_reads(url)
    assert parameters.password == make_url(url).password == password
    assert (addresses, parameters.user) == ([("db", 5432)], "ann@corp")


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://ann:{}@db/shop",
        "postgresql://ann:{}@db:5432/shop?ssl=true",
        "postgresql://db:5432/shop?password={}",
        "postgresql://ann@db/shop?sslpassword={}",
        "mysql://ann:{}@db/shop",
        "postgresql:/ann:{}@db/shop",
        "host=db password={}",
    ],
)
@given(before=punctuation, after=punctuation)
def test_a_password_never_shows(template, before, after):
    url = template.format(before + SECRET + after)
    try:
        location = parse_location(url)
    except ConfigurationError as error:
        shown = f"{error!r} {error.__cause__!r} {error.__context__!r}"
    else:
        shown = f"{location!r} {location.display}"
    assert SECRET not in shown


@given(st.sampled_from(["postgresql://", "sqlite://", ""]), st.text() | st.text("@:/?&=%[],a1", max_size=12))
def test_any_text_gives_a_location_or_a_configuration_error(scheme, rest):
    try:
        location = parse_location(scheme + rest)
    except ConfigurationError:
        return
    if isinstance(location, SqliteLocation):
        assert os.path.isabs(location.path)
    else:
        assert parse_location(location.dsn).dsn == location.dsn


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("sqlite:///app.db", "{cwd}/app.db"),
        (" 'SQLite+aiosqlite:///./data/app.db' ", "{cwd}/data/app.db"),
        ("sqlite:////var/lib/app.db?timeout=5", "/var/lib/app.db"),
        ("sqlite:///~/app.db", "/home/ann/app.db"),
        ("sqlite:///my%20app #1.db", "{cwd}/my app #1.db"),
        ("sqlite:///file:/var/app.db?mode=rwc&uri=true", "/var/app.db"),
        (Path("~/what?%20.db"), "/home/ann/what?%20.db"),
    ],
)
def test_a_sqlite_path_is_made_absolute(url, path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    location = parse_location(url)
    assert location.path == path.format(cwd=os.getcwd())
    assert location.display == f"sqlite:///{location.path}"


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("sqlite://", "asyncjobs.testing.fake"),
        ("sqlite:///:memory:", "asyncjobs.testing.fake"),
        (":memory:", "asyncjobs.testing.fake"),
        (Path(":memory:"), "asyncjobs.testing.fake"),
        ("sqlite:///file:x?mode=memory&uri=true", "asyncjobs.testing.fake"),
        ("sqlite:///file::memory:?cache=shared", "asyncjobs.testing.fake"),
        ("sqlite:///file:app.db?mode=ro&uri=true", "read-only"),
        ("sqlite://app.db", "three slashes"),
        ("data/app.db", "write sqlite:///data/app.db"),
        (Path("a\0b"), "NUL"),
        ("browser://", "needs a name"),
        (f"browser://ann:{SECRET}@app", "needs a name"),
        ("", "must be a URL"),
        (5432, "not int"),
        (f"redis://:{SECRET}@cache", "not redis://"),
        (f"postgresql://ann:p@{SECRET}@db/shop", "%40"),
        (f"postgresql://ann:%ff{SECRET}@db/shop", "%25"),
        (f"postgresql://ann:{SECRET}\n@db/shop", "line break"),
        (f"postgresql://ann:{SECRET}/shop", "port"),
        ("postgresql://db:65536/shop", "port"),
        ("postgresql://a,b/shop?port=1,2,3", "one for each host"),
        ("postgresql://a,/shop", "empty entry"),
        ("postgresql://[::1/shop", "IPv6"),
        (f"postgresql://db/shop?password=a&{SECRET}", "name=value"),
        ("postgresql://db/shop?ssl=maybe", "verify-full"),
        ("postgresql://db/shop?ssl=true&sslmode=disable", "two different SSL modes"),
        ("postgresql://db/shop?channel_binding=require", "cannot honour channel_binding"),
        ("postgresql://db/shop?sslrootcert=system", "name the file"),
        ("postgresql://db/shop?statement_cache_size=-1", "statement_cache_size"),
    ],
)
def test_a_bad_url_is_refused_with_advice(url, advice):
    assert advice in refusal(ConfigurationError, parse_location, url)


@pytest.mark.parametrize("url", ["browser://my-app.db", "browser:my-app.db", " 'Browser:///My-App.db/' "])
def test_spellings_of_a_browser_database_give_one_location(url):
    location = parse_location(url)
    assert (location.name, location.display) == ("my-app.db", "browser://my-app.db")
    require_reachable(location, pyodide=True)


@pytest.mark.parametrize(
    ("url", "pyodide", "advice"),
    [
        ("browser://app", False, "only in a browser"),
        (f"postgresql://ann:{SECRET}@db/shop", True, "cannot reach PostgreSQL: write browser://NAME"),
        ("sqlite:////home/pyodide/app.db", True, "lost with the page"),
    ],
)
def test_a_database_that_cannot_work_on_the_platform_is_refused(url, pyodide, advice):
    assert advice in refusal(ConfigurationError, lambda: require_reachable(parse_location(url), pyodide=pyodide))
    require_reachable(parse_location(url), pyodide=not pyodide)


def test_a_temporary_file_is_allowed_under_pyodide():
    assert require_reachable(parse_location(Path(tempfile.gettempdir(), "queue.db")), pyodide=True) is None
