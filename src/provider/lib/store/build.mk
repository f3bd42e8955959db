libdifferently_a_SOURCES += \
	src/provider/lib/store/snapshots.c src/provider/lib/store/snapshots.h \
	src/provider/lib/store/store-provider.c src/provider/lib/store/store-provider.h \
	src/provider/lib/store/store.c src/provider/lib/store/store.h

embedded_scripts += \
	src/provider/lib/store/remove.sh
