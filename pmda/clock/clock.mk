BUILD_PACKAGES += libsodium-dev
AGENT_LIBS += -lsodium
