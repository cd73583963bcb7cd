BUILD_PACKAGES += libpcre2-dev
METRICS_LIBS += -lpcre2-8
