# Puts Go, Node.js and Python on the path, for `tests/run` and the scripts of `.ci` to source at the root.

# Installs a package of conda-forge in target/tools/$1, unless it is there, and puts it first on the path.
from_conda() {
    local prefix=$PWD/target/tools/$1 package=$2
    PATH=$prefix/bin:$PATH
    compgen -G "$prefix/conda-meta/${package%%[>=]*}-*.json" >/dev/null && return
    if ! command -v micromamba >/dev/null; then
        echo "$package is needed; install micromamba, which then installs it" >&2
        exit 1
    fi
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package"
}

# Whether the first version number that a command prints is at least $1.
has_version() {
    local found
    [[ $("${@:2}" 2>/dev/null) =~ [0-9]+\.[0-9]+ ]] && found=${BASH_REMATCH[0]} &&
        printf '%s\n' "$1" "$found" | sort --version-sort --check=quiet
}

has_version 1.24 go version || from_conda go 'go-nocgo>=1.24'
{ has_version 20.19 node --version && command -v npm >/dev/null; } || from_conda node 'nodejs>=22'
# Debian's Python cannot make a virtual environment without a further package.
has_version 3.11 python3 -c 'import ensurepip, sys; print(sys.version)' || from_conda cpython 'python=3.12'
