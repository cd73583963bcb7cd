BUILD_PACKAGES += libsystemd-dev
AGENT_LIBS += -lsystemd
