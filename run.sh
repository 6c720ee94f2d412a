#!/usr/bin/env bash
# ./run.sh        install wayfan with no extras, then run the demo competition from data to a scored submission
# ./run.sh test   install every extra too, then run the tests; further arguments go to pytest
# ./run.sh setup  install every extra, and run nothing
set -euo pipefail
cd "$(dirname "$0")"

# The arguments go to pip. .venv/installed has a line for each installation that was completed.
set_up() {
    local python=${PYTHON:-python3} wanted
    wanted="$(cat pyproject.toml requirements.txt | cksum) $*"
    if ! grep -qsxF "$wanted" .venv/installed; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "error: wayfan needs Python 3.11 or newer. Name one, as in PYTHON=python3.12 ./run.sh" >&2
            exit 1
        fi
        echo "Installing into .venv. The first time takes a few minutes, as PyTorch is several gigabytes."
        "$python" -m venv .venv
        .venv/bin/python -m pip install --quiet "$@"
        echo "$wanted" >> .venv/installed
    fi
    PATH=$PWD/.venv/bin:$PATH
}

step() {
    printf '\n$ %s\n' "$*"
    "$@"
}

demo() {
    [ -e data/demo ] || step wayfan demo data/demo
    step wayfan fit data/demo --minutes 2 --name demo_fit
    step wayfan score submissions/demo_fit.csv data/demo/gt.csv
}

case ${1:-demo} in
    demo) set_up -e .; demo ;;
    test) set_up -r requirements.txt; python -m pytest --numprocesses 2 "${@:2}" ;;
    setup) set_up -r requirements.txt ;;
    *) echo "usage: ./run.sh [test|setup]" >&2; exit 2 ;;
esac
