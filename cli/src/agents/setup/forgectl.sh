# The agents reach Forge through this script, so their settings are the same on every machine. If Forge has moved, it
# looks on the PATH and where the installers put it. Without Forge it fails in silence, and they go on as if alone.
[ -x "$_forgectl" ] && exec "$_forgectl" "$@"
for _forgectl in "$(command -v forgectl)" "$HOME/.local/bin/forgectl" "$HOME/.cargo/bin/forgectl"; do
    [ -x "$_forgectl" ] && [ ! "$_forgectl" -ef "$0" ] && exec "$_forgectl" "$@"
done
exit 127
