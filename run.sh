#!/usr/bin/env bash
# ./run.sh        set up, then run the demo competition from data to a scored submission
# ./run.sh test   set up, then run the tests; further arguments go to pytest
# ./run.sh setup  only set up
set -euo pipefail
cd "$(dirname "$0")"

set_up() {
    local python=${PYTHON:-python3} wanted
    wanted=$(cat pyproject.toml requirements.txt | cksum)
    if [[ $(cat .venv/installed 2>/dev/null) != "$wanted" ]]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "error: wayfan needs Python 3.11 or newer. Name one, as in PYTHON=python3.12 ./run.sh" >&2
            exit 1
        fi
        echo "Installing into .venv. PyTorch is several gigabytes, so this takes a few minutes."
        "$python" -m venv .venv
        .venv/bin/python -m pip install --quiet -r requirements.txt
        echo "$wanted" > .venv/installed
    fi
    PATH=$PWD/.venv/bin:$PATH
}

step() {
    printf '\n$ %s\n' "$*"
    "$@"
}

demo() {
    step python train.py constant_velocity
    step python train.py demo
    step python train.py demo_vector
    step python predict.py demo --split test
    step python ensemble.py demo demo_vector --name demo_blend
    step wayfan leaderboard
    step wayfan check submissions/demo_blend.csv --data data/demo
    step wayfan score submissions/demo.csv data/demo/gt.csv
    step wayfan score submissions/demo_blend.csv data/demo/gt.csv
}

case ${1:-demo} in
    demo) set_up; demo ;;
    test) set_up; python -m pytest --numprocesses 2 "${@:2}" ;;
    setup) set_up ;;
    *) echo "usage: ./run.sh [test|setup]" >&2; exit 2 ;;
esac
