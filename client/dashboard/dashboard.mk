BUILD_PACKAGES += libncurses-dev
CLIENT_LIBS += $(call package_libs,ncursesw)
