# shellcheck shell=bash
# record --trigger with its defaults, and an agent with its own, at 100,000 markers a second.

# shellcheck source=lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

ask_set() {
    pmweave query -a sets --csv "$1" | tail -n 1 | tr , ' '
}

# The markers are numbered, and the one that matches comes after 35 s, when the recorder has been
# holding all that it ever will.
bench() {
    local match=3500000 recorder began rate started=$EPOCHREALTIME held seconds first count
    start_host host
    background pmweave record -o sets -h "$WEAVE_HOST" --trigger "a == $match" 2>messages
    recorder=$!
    wait_until grep -qs 'waiting for a match' messages
    began=$(echo | "$WEAVE_BUILD/markers/marker_loop" integers 1 $((match + 300000)) 100000)
    rate=$(calculate "($match + 300000) / ($EPOCHREALTIME - $began)")
    held=$(metric weave.agent.history.seconds)
    wait_until grep -q ': saved' messages
    printf '%-46s %10.4g %s\n' "markers" "$rate" "a second" \
        "the agent's history" "$held" s \
        "the recorder's memory, at most" "$(awk '/^VmHWM/ { print $2 / 1024 }' "/proc/$recorder/status")" MB \
        "the recorder's CPU" "$(calculate "$(cpu_of "$recorder") / 1e7 / ($EPOCHREALTIME - $started)")" "% of a core" \
        "the set" "$(calculate "$(cat sets/*/* | wc -c) / 1e6")" MB

    # They come in bursts of 10,000, so the first that is saved may be one burst after the start.
    read -r seconds first count < <(ask_set "SELECT (max(time_ns) - min(time_ns)) / 1e9,
        min(fields ->> 'a'), count(*) FROM points WHERE fields ->> 'a' <= $match")
    printf '%-46s %10.4g s, %d events\n' "saved before the match" "$seconds" "$count"
    limit "not covered of the 10 s before" s "$(calculate "10 - $seconds")" 0.1
    limit "missing since the first saved" events $((match + 1 - first - count)) 0
    limit "reports of loss" "" "$(ask_set 'SELECT count(*) FROM losses')" 0
}
