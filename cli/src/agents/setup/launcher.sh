# Starts an agent through Forge, or by itself if Forge cannot. `forgectl setup` wrote this, and `--undo` removes it.
# It uses nothing of Forge's, so that it works when Forge does not. Its variables begin with `_` to spare the user's.

say() { printf 'forge: %s\n' "$*" >&2; }

# With the launchers left on the PATH, the agent's name would lead back here.
_rest=$PATH: _kept=
while [ -n "$_rest" ]; do
    [ "${_rest%%:*}" -ef "$_launchers" ] || _kept=$_kept${_rest%%:*}:
    _rest=${_rest#*:}
done
PATH=${_kept%:}

_agent=$(command -v "$_name") || _agent=${_found:-$_name}
# `forgectl run` comes back here with FORGE_FAILED, and the agent as the first argument, if it cannot start it.
_why=${FORGE_FAILED-}
unset FORGE_FAILED
case ${_why:+again}$_bundled in
    again*) _agent=$1 && shift ;;
    argument) case ${1-} in /*) _agent=$1 && shift ;; esac ;;
    ?*) _agent=$(cd && ls -td $_bundled 2> /dev/null | { read -r _newest && echo "$PWD/$_newest"; } || echo "$_agent") ;;
esac

case ${FORGE-} in [Oo][Ff][Ff]) exec "$_agent" "$@" ;; esac
for _word in $_untouched; do
    [ "${1-}" = "$_word" ] && exec "$_agent" "$@"
done

if [ -z "$_why" ]; then
    [ -x "$_forgectl" ] || _forgectl=forgectl
    case $("$_forgectl" --version 2> /dev/null < /dev/null) in
        forgectl\ *) exec "$_forgectl" run --launcher "$0" -- "$_agent" "$@" ;;
    esac
    _why='forgectl is missing or does not start. Install it again, also to be rid of this with "forgectl setup --undo"'
fi
say "Forge is not working: $_why"

has_ceiling() {
    cat "$1/PREFERENCES.md" "$1/preferences.md" 2> /dev/null | tr -d '\000' |
        LC_ALL=C grep -Eiq '^[^#]*budget.?ceiling[^#]*[0-9]'
}

under_a_ceiling() {
    has_ceiling "${FORGE_HOME:-$_preferences}" && return
    # A worktree may take its preferences from its repository.
    for _dir in "$(pwd -P)" "$(git rev-parse --path-format=absolute --git-common-dir 2> /dev/null)"; do
        while [ -n "$_dir" ]; do
            has_ceiling "$_dir/.sf" || has_ceiling "$_dir/.gsd" && return
            [ -e "$_dir/.git" ] || [ "$_dir" = "${_dir%/*}" ] && break
            _dir=${_dir%/*}
        done
    done
    return 1
}

if under_a_ceiling; then
    _answer=
    if [ -t 0 ] || [ -t 2 ]; then
        printf 'forge: Your spending ceiling cannot be held. Start %s anyway? [y/N] ' "$_name" >&2
        if [ -t 0 ]; then read -r _answer; else read -r _answer < /dev/tty; fi
    fi
    case $_answer in
        [Yy] | [Yy][Ee][Ss]) ;;
        *) say "$_name was not started, since your ceiling cannot be held. To start it anyway: FORGE=off $_name" && exit 3 ;;
    esac
fi
say "starting $_name without Forge, so nothing is saved or metered"
exec "$_agent" "$@"
