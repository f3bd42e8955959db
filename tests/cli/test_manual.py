"""The man page of the command, against its --help."""

import re

from harness.mount import SOURCE_DIR


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def test_each_command_has_an_entry_with_all_its_options(make_mount):
    user = make_mount(config=False, start=False)
    page = (SOURCE_DIR / "contrib/man/differently.1.in").read_text()
    page = re.sub(r"\\f[BIRP]|\\%", "", page).replace("\\-", "-")
    common, _, rest = page.partition("\n.SH COMMANDS\n")
    entries = re.split(r"(?m)^\.TP\n(?=[a-z])", rest.partition("\n.SH ")[0])
    common_options = options_in(common.partition("\n.SH OPTIONS\n")[2])

    overview = user.cli("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    commands = re.findall(r"(?m)^  ([a-z]+(?: [a-z]+)*) +[A-Z][a-z]", overview)
    assert len(commands) == len(overview.splitlines()) > 20
    gaps = {}
    for command in commands:
        own = "".join(entry for entry in entries if re.match(rf"([^\n]*, )?{command}\b", entry))
        usage = user.cli(*command.split(), "--help").stdout
        options = set(re.findall(r"(?m)^  (?:-., )?(--[a-z-]+)", usage))
        assert "--state-dir" in options
        if missing := options - common_options - options_in(own) or not own:
            gaps[command] = missing
    assert not gaps, str(gaps)
