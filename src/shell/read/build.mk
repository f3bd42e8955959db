libdifferently_a_SOURCES += \
	src/shell/read/holes.c src/shell/read/holes.h \
	src/shell/read/listing.c src/shell/read/listing.h \
	src/shell/read/read.c src/shell/read/read.h

embedded_scripts += \
	src/shell/read/holes.sh \
	src/shell/read/listing.sh \
	src/shell/read/read.sh
