# The agents reach Forge through this script, so their settings are the same on every machine. Without Forge it fails
# in silence, and they go on as if alone.
[ -x "$_forgectl" ] || { _forgectl=$(command -v forgectl) && [ ! "$_forgectl" -ef "$0" ]; } || exit 127
exec "$_forgectl" "$@"
