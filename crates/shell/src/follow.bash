# shellcheck shell=bash disable=SC2154
function __runpen_move {
  { \builtin local -; \builtin set +x; } 2>/dev/null
  \builtin local status=0 said place frame=0
  \builtin "$@" 2>/dev/null || status=$?
  if ((status == 0)); then
    ((BASH_SUBSHELL != __runpen_depth)) || \builtin printf %s "$PWD" 2>/dev/null >|"$__runpen_folder" || \builtin :
    \builtin return 0
  fi
  # Once more for its message, which must name the caller's line and not this one.
  [[ ${FUNCNAME[1]-} != "$1" ]] || frame=1
  said=$(\builtin "$@" 2>&1 >/dev/null) || \builtin :
  place=${said%%": $1: "*}
  place=${place##*: }
  \builtin printf '%s\n' "${BASH_SOURCE[frame + 1]:-$0}: ${place% *} ${BASH_LINENO[frame]}: $1: ${said#*": $1: "}" >&2
  \builtin return $status
}
function cd { { \builtin local -; \builtin set +x; } 2>/dev/null; __runpen_move cd "$@"; }
function pushd { { \builtin local -; \builtin set +x; } 2>/dev/null; __runpen_move pushd "$@"; }
function popd { { \builtin local -; \builtin set +x; } 2>/dev/null; __runpen_move popd "$@"; }
