BUILD_PACKAGES += libsqlite3-dev
CLIENT_LIBS += -lsqlite3
