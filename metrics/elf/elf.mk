BUILD_PACKAGES += libelf-dev
METRICS_LIBS += -lelf
