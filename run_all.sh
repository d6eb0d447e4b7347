#!/usr/bin/env bash
# Runs the experiments in flags/, and writes each one's tables and figures.
#
#   run_all.sh                   everything, into runs/paper in the checkout
#   run_all.sh table2a figure1   the named ones
#   run_all.sh table2a --runs=1  any --flag=value goes to `keras-ensembles study`
#   run_all.sh --quick           a check of the code on digits, offline, into runs/quick
#   run_all.sh --rebuild         figures/ again from its results.json, without training
#
# The same command resumes. Set PYTHON to choose the interpreter.
set -euo pipefail

root=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
names=() mode=("--run_dir=$root/runs/paper") given=() costs=true offline=false

for argument in "$@"; do
  case $argument in
    -h | --help)
      sed -n '2,10s/^# \{0,1\}//p' "$root/run_all.sh"
      exit
      ;;
    --quick)
      mode=("--run_dir=$root/runs/quick" --dataset=digits --samples_per_class=3 --runs=1
        --members=2 --epochs=2 --workers=0)
      costs=false offline=true
      echo "Quick check on digits, a few minutes. These are NOT the papers' results."
      ;;
    --rebuild) mode=("--run_dir=$root/figures" --notrain) costs=false ;;
    -*) given+=("$argument") ;;
    *) names+=("$(basename -- "$argument" .cfg)") ;;
  esac
done

known=()
for file in "$root"/flags/*.cfg; do known+=("$(basename -- "$file" .cfg)"); done
[[ ${#names[@]} -gt 0 ]] || names=("${known[@]}")
for name in "${names[@]}"; do
  if [[ ! -f $root/flags/$name.cfg ]]; then
    echo "error: There is no experiment '$name'. Choose from: ${known[*]}." >&2
    exit 2
  fi
done

if $costs; then
  echo "Cost of each full protocol. Shared cells train once. On images, a CPU core does"
  echo "150 TFLOPs an hour, or 600 with bfloat16."
  for name in "${names[@]}"; do
    printf '  %-16s %s\n' "$name" "$(sed -n 's/^# Cost: //p' "$root/flags/$name.cfg")"
  done
fi

python=${PYTHON:-python3}
has_dependencies() {
  "$1" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("tensorflow_datasets"))' 2>/dev/null
}
if ! has_dependencies "$python"; then
  if ! has_dependencies "$root/.venv/bin/python"; then
    echo "Installing the package into $root/.venv."
    "$python" -m venv "$root/.venv"
    "$root/.venv/bin/pip" install -q -e "$root"
  fi
  python=$root/.venv/bin/python
fi

failed=()
for name in "${names[@]}"; do
  if $offline && grep -q '^# Needs: ' "$root/flags/$name.cfg"; then
    echo "$name is passed over, since it needs a download."
    continue
  fi
  status=0
  PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} "$python" -m keras_ensembles study \
    "--flagfile=$root/flags/$name.cfg" "${mode[@]}" ${given[@]+"${given[@]}"} || status=$?
  [[ $status -ne 130 && $status -ne 143 ]] || exit $status
  [[ $status -eq 0 ]] || failed+=("$name")
done
if [[ ${#failed[@]} -gt 0 ]]; then
  echo "error: These did not finish: ${failed[*]}. The same command resumes them." >&2
  exit 1
fi
