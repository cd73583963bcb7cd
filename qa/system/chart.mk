CHECK_PACKAGES += netpbm pcp-gui
