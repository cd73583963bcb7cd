# shellcheck shell=bash
# weave.chart, in PCP's own pmchart and pmevent.

# shellcheck source=fetcher.sh
. "$(dirname "${BASH_SOURCE[0]}")/fetcher.sh"

# bars ARCHIVE OPTION...: the length of each bar in pmchart's picture, in tenths of the longest,
# from the lowest lane up.
bars() {
    XDG_RUNTIME_DIR=$PWD HOME=$PWD QT_QPA_PLATFORM=offscreen timeout 120 pmchart -a "$@" -g 900x900 \
        -c "$WEAVE_PREFIX/lib/weave/pcp/pmchart.view" -o chart.png 2>pmchart.log &
    local group=$! # which timeout makes, and in which pmtime stays behind
    wait "$group"
    kill -KILL -- "-$group" 2>/dev/null || (($? == 1))
    pngtopnm chart.png >chart.ppm
    ppmchange -closeness=25 -remainder=white '#e7e717' black chart.ppm | ppmtopgm |
        pamthreshold -simple | pamtopnm -plain | tail -n +3 | tr -d ' \n' |
        fold -w "$(pamfile -size chart.ppm | cut -d ' ' -f 1)" | tac |
        awk '{ pixels = gsub(/1/, ""); bars += pixels > 40 && !inside; inside = pixels > 40 }
            inside && pixels > most[bars] { most[bars] = pixels }
            END { for (i = 1; i <= bars; i++) printf "%.0f ", 10 * most[i] / most[1] }'
}

test_pmchart_draws_an_exported_trace() {
    jq -n '[["job", 0, 40], ["load", 4, 20], ["copy", 8, 8]] |
        map({name: .[0], ph: "X", pid: 1, tid: 1, ts: (1.7e15 + .[1] * 1e6), dur: (.[2] * 1e6)})' >trace.json
    pmweave export --format pmchart -a trace.json -o chart
    local archive=(chart/*.meta)
    pmlogcheck "${archive[0]}"
    assert_equal "$(sed -n 's/.* metric \([^ ]*\).*/\1/p' "$WEAVE_PREFIX/lib/weave/pcp/pmchart.view" | sort -u)" \
        "$(pminfo -a "${archive[0]}" kernel.all weave.chart | sort)" "the view's metrics"
    assert_equal '10 5 2 ' "$(bars "${archive[0]}" -O +40)"
    assert_equal '10 10 4 ' "$(bars "${archive[0]}" -S +0 -O +24 -t 0.5 -s 41 -v 41)" 'a part of it'
}

# records ARCHIVE: "LANE FLAGS [PARENT] NAME" for each record of weave.chart.
records() {
    pmdumplog "$1" weave.chart | awk '
        /weave.chart\[/ { lane = $0; sub(/[^"]*"/, "", lane); sub(/".*/, "", lane) }
        /--- event record/ { flags = $0; sub(/.*\(/, "", flags); sub(/\).*/, "", flags); parent = "" }
        /weave.param.parent_lane/ { parent = $NF " " }
        /weave.param.(name|count)/ && $NF != "\"\"" { print lane, flags, parent $NF }' | tr -d '"' |
        sort -s -k 1,1
}

has_records() {
    [[ $(records "$1" 2>/dev/null) == *"$2"* ]]
}

test_spans_are_dealt_to_lanes_live_and_archived_by_pmlogger() {
    start_host host
    start_logger archive weave.chart
    wait_until metric_is 1 weave.agent.subscriptions
    mkfifo gate
    background emit 'pcp_trace begin job; pcp_trace begin first; pcp_trace end; pcp_trace begin second
        read -r _ <gate; pcp_trace mark checkpoint; pcp_trace end; pcp_trace end'
    wait_until has_records archive second
    echo >gate
    wait_until has_records archive 'end job'
    stop_logger
    assert_equal 'lane1 start job
lane1 end job
lane2 start,parent lane1 first
lane2 end first
lane2 start,parent lane1 second
lane2 end second
points point,parent lane2 checkpoint' "$(records archive)"
}

test_what_has_no_lane_is_counted() {
    start_host host
    start_logger archive weave.chart
    wait_until metric_is 1 weave.agent.subscriptions
    emit 'for i in {1..25}; do pcp_trace begin deep; done; for i in {1..25}; do pcp_trace end; done
        pcp_trace mark last'
    wait_until has_records archive last
    stop_logger
    assert_equal 25 "$(records archive | awk '$2 == "end" { n++ } $1 == "lost" { n += $NF } END { print n }')"
}

test_the_chart_follows_the_access_rules() {
    need_root 'to be another user'
    start_host host
    chmod 711 host
    background as_user 4242 pmevent -h "$WEAVE_HOST" -t 0.1 weave.chart >seen
    wait_until metric_is 1 weave.agent.subscriptions
    emit 'pcp_trace mark secret'
    AS=4242 emit 'pcp_trace mark own'
    wait_until grep -q own seen
    assert_lacks "$(<seen)" secret
}
