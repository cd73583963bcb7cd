# Makes catalog.h, pmns or help, as `output` says, from the *.metrics files. These hold:
#
#   indom NAME SERIAL One line of help
#   metric NAME CLUSTER.ITEM TYPE SEMANTICS UNITS [indom=NAME] [privileged]
#       One line of help
#       Further lines of help
#
# Once released, a name keeps its number, type and meaning for good.

function fail(message) {
    printf "%s:%d: %s\n", FILENAME, FNR, message >"/dev/stderr"
    failed = 1
    exit 1
}

function look_up(table, word, what) {
    if (!(word in table))
        fail("unknown " what " '" word "'")
    return table[word]
}

function claim(what) {
    if (what in claimed)
        fail(what " is taken")
    claimed[what] = 1
}

function identifier(prefix, name) {
    sub(/^weave\./, "", name)
    gsub(/\./, "_", name)
    return prefix toupper(name)
}

function c_string(text,    result, i, c) {
    for (i = 1; i <= length(text); i++) {
        c = substr(text, i, 1)
        result = result (c == "\n" ? "\\n" : c == "\\" || c == "\"" || c == "?" ? "\\" c : c)
    }
    return "\"" result "\""
}

# Enters `name` under its parent, and first the parent under its own: pmnsadd starts at the top.
function add_to_tree(name, pmid,    parent, leaf) {
    parent = leaf = name
    if (!sub(/\.[^.]*$/, "", parent))
        return
    sub(/.*\./, "", leaf)
    if (!(parent in children)) {
        add_to_tree(parent, "")
        branch[++branches] = parent
        children[parent] = ""
    }
    children[parent] = children[parent] "    " leaf (pmid == "" ? "" : "\t" pmid) "\n"
}

BEGIN {
    TYPES["i32"] = "32"; TYPES["u32"] = "U32"; TYPES["i64"] = "64"; TYPES["u64"] = "U64"
    TYPES["double"] = "DOUBLE"; TYPES["string"] = "STRING"; TYPES["block"] = "AGGREGATE"
    TYPES["events"] = "HIGHRES_EVENT"; TYPES["coarse_events"] = "EVENT"
    SEMANTICS["counter"] = "COUNTER"; SEMANTICS["instant"] = "INSTANT"
    SEMANTICS["discrete"] = "DISCRETE"
    UNITS["none"] = ".dimCount = 0"; UNITS["count"] = ".dimCount = 1"
    UNITS["bytes"] = ".dimSpace = 1"; UNITS["ns"] = ".dimTime = 1, .scaleTime = PM_TIME_NSEC"
    UNITS["seconds"] = ".dimTime = 1, .scaleTime = PM_TIME_SEC"
}

/^#/ || /^$/ { next }

$1 == "indom" && /^indom/ {
    claim("indom " $2); claim("indom " $3)
    if ($3 + 1 > serials)
        serials = $3 + 1
    indom_name[++indoms] = $2
    serial[$2] = $3
    sub(/^indom +[^ ]+ +[^ ]+ +/, "")
    indom_help[indoms] = $0
    next
}

$1 == "metric" && /^metric/ {
    claim($2); claim("PMID " $3)
    name[++metrics] = $2
    split($3, number, ".")
    indom = "INDOM_NONE"
    privileged = "false"
    for (i = 7; i <= NF; i++) {
        if ($i == "privileged")
            privileged = "true"
        else if (look_up(serial, substr($i, 7), "option or instance domain") != "")
            indom = identifier("INDOM_", substr($i, 7))
    }
    row[metrics] = sprintf("\"%s\", %d, %d, PM_TYPE_%s, PM_SEM_%s, {%s}, %s, %s", $2,
        number[1], number[2], look_up(TYPES, $4, "type"), look_up(SEMANTICS, $5, "semantics"),
        look_up(UNITS, $6, "unit"), indom, privileged)
    add_to_tree($2, "WEAVE:" number[1] ":" number[2])
    next
}

/^    / && metrics {
    sub(/^    /, "")
    if (metrics in summary)
        description[metrics] = description[metrics] $0 "\n"
    else
        summary[metrics] = $0
    next
}

{ fail("expected 'indom', 'metric' or indented help") }

function print_header(    i) {
    print "/* Made by metrics/catalog/generate.awk. */\n#pragma once\n\nenum indom_id {"
    print "    INDOM_NONE = -1,"
    for (i = 1; i <= indoms; i++)
        printf "    %s = %d,\n", identifier("INDOM_", indom_name[i]), serial[indom_name[i]]
    print "};\n\nenum { INDOM_SERIALS = " serials " };\n\nenum metric_id {"
    for (i = 1; i <= metrics; i++)
        printf "    %s,\n", identifier("METRIC_", name[i])
    print "    METRIC_COUNT\n};\n\n#define CATALOG_INDOMS \\"
    for (i = 1; i <= indoms; i++)
        printf "    {%s, \"%s\", %s}, \\\n", identifier("INDOM_", indom_name[i]), indom_name[i],
            c_string(indom_help[i])
    print "\n#define CATALOG_METRICS \\"
    for (i = 1; i <= metrics; i++)
        printf "    {%s, %s, %s}, \\\n", row[i], c_string(summary[i]), c_string(description[i])
    print ""
}

END {
    if (failed)
        exit 1
    if (output == "catalog.h")
        print_header()
    for (i = 1; output == "pmns" && i <= branches; i++)
        printf "%s {\n%s}\n\n", branch[i], children[branch[i]]
    for (i = 1; output == "help" && i <= indoms; i++)
        printf "@ WEAVE.%d %s\n\n", serial[indom_name[i]], indom_help[i]
    for (i = 1; output == "help" && i <= metrics; i++)
        printf "@ %s %s\n%s\n", name[i], summary[i], description[i]
}
