libdifferently_a_SOURCES += \
	src/shell/read/change-query.c src/shell/read/change-query.h \
	src/shell/read/holes.c src/shell/read/holes.h \
	src/shell/read/listing.c src/shell/read/listing.h \
	src/shell/read/read.c src/shell/read/read.h

embedded_scripts += \
	src/shell/read/holes.sh \
	src/shell/read/listing.sh \
	src/shell/read/read.sh
