# The release that report.sh builds, as its peer, needs these.
BENCH_PACKAGES += libpcap0.8-dev git
