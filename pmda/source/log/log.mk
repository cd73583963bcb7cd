CHECK_PACKAGES += tzdata logrotate
