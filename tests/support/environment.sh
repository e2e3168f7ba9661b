# Sourced from the top of the checkout: puts a venv with the project and its dev tools first on PATH.

python=${PYTHON:-python3}
if ! version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2]); sys.exit(sys.version_info < (3, 11))'); then
    echo "asyncjobs needs Python 3.11 or newer, which '$python' is not. Set PYTHON to one that is." >&2
    exit 1
fi

venv=$PWD/.venv-$version
# The path counts too, because an editable install does not follow a moved checkout.
wanted=$(pwd && cat pyproject.toml)
if [ "$wanted" != "$(cat "$venv/installed" 2>/dev/null)" ]; then
    echo "Installing the project and its dev tools into $venv" >&2
    "$python" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
    printf '%s\n' "$wanted" >"$venv/installed"
fi

# Debian keeps pgbouncer in /usr/sbin, which is on root's PATH only.
export PATH=$venv/bin:$PATH:/usr/sbin
