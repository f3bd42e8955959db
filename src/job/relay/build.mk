libdifferently_a_SOURCES += \
	src/job/relay/port.c src/job/relay/port.h \
	src/job/relay/relay.c src/job/relay/relay.h

embedded_scripts += \
	src/job/relay/join.sh \
	src/job/relay/port.sh \
	src/job/relay/relay.js \
	src/job/relay/relay.pl \
	src/job/relay/relay.py
