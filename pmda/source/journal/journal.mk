BUILD_PACKAGES += libsystemd-dev
AGENT_LIBS += -lsystemd
CHECK_PACKAGES += systemd-journal-remote
