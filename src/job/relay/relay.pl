# The same program as relay.py, which has the comments. It needs only Debian's perl-base.
use strict;
use POSIX qw(EAGAIN EINPROGRESS EINTR EPIPE F_SETFL O_NONBLOCK);
use Socket qw(:all);

my ($DATA, $OPEN, $END, $RESET, $CREDIT, $LISTEN, $UNLISTEN) = 1 .. 7;
my ($MAX_DATA, $MAX_OUTPUT, $MAX_WAITING, $REFUSED, $FAILED) = (256 << 10, 1 << 20, 512, 1, 1 << 16);
my ($GATHER_SECONDS, $GRACE_SECONDS, $EXPIRY_SECONDS) = (0.03, 10, 600);
my (%sessions, %listeners, %clients, @waiting, @tables);
my $ticks = POSIX::sysconf(POSIX::_SC_CLK_TCK());
$SIG{PIPE} = "IGNORE";

sub now { (POSIX::times())[0] / $ticks }
sub min { $_[0] < $_[1] ? $_[0] : $_[1] }
sub must_wait { $! == EAGAIN || $! == EINTR }
sub unblock { fcntl($_[0], F_SETFL, O_NONBLOCK) }
sub serving { grep { $_->{ports}{ $_[0] } } values %sessions }

sub slurp {
  open(my $file, "<", $_[0]) or return "";
  local $/;
  <$file> // "";
}

sub find_peer {
  my $peer = getpeername($_[0]) or return (-1, 0);
  my ($theirs, $ours) = map {
    my ($port, $address) = unpack_sockaddr_in($_);
    sprintf("%08X:%04X", unpack("L", $address), $port);
  } $peer, getsockname($_[0]);
  for my $look (0 .. 5) {
    $tables[$look] //= slurp($look % 2 ? "/proc/net/tcp6" : "/proc/net/tcp");
    return ($1, $2) if $tables[$look] =~ /$theirs \w*$ours(?: +\S+){4} +(\d+) +\d+ +([1-9]\d*)/;
  }
  (-1, 0);
}

sub find_owner {
  opendir(my $processes, "/proc") or return "";
  for my $pid (grep { /^\d+$/ } readdir $processes) {
    my ($name) = slurp("/proc/$pid/environ") =~ /(?:^|\0)DIFFERENTLY_TUNNEL=(\w+)/ or next;
    opendir(my $fds, "/proc/$pid/fd") or next;
    return $name if grep { readlink("/proc/$pid/fd/$_") eq "socket:[$_[0]]" } readdir $fds;
  }
  "";
}

# Sessions.

sub send_frame {
  my ($session, $kind, $number, $value) = @_;
  $session->{output} .= pack("CNN", $kind, $number, $value);
  $session->{output} .= $_[4] if $kind == $DATA;
}

sub listen_on {
  my ($session, $port) = @_;
  if (!$listeners{$port}) {
    my $sock;
    socket($sock, AF_INET, SOCK_STREAM, 0) && setsockopt($sock, SOL_SOCKET, SO_REUSEADDR, 1)
      && bind($sock, pack_sockaddr_in($port, INADDR_LOOPBACK)) && listen($sock, 1024)
      or return $FAILED + $!;
    unblock($sock);
    ($port) = unpack_sockaddr_in(getsockname($sock));
    $listeners{$port} = { sock => $sock, port => $port, guarded => $session->{guarded}, served => now() };
  }
  $session->{ports}{$port} = $port;
}

sub handle {
  my ($session, $kind, $number, $value) = @_;
  if ($kind == $LISTEN) {
    send_frame($session, $LISTEN, $number, listen_on($session, $number));
  } elsif ($kind == $UNLISTEN) {
    delete $session->{ports}{$number};
    close((delete $listeners{$number})->{sock}) if $listeners{$number};
    send_frame($session, $UNLISTEN, $number, $number);
  } elsif ($kind == $OPEN) {
    my $addresses = [[AF_INET, pack_sockaddr_in($value, INADDR_LOOPBACK)],
      [AF_INET6, pack_sockaddr_in6($value, IN6ADDR_LOOPBACK)]];
    connect_next(join_session({ addresses => $addresses }, $session, $number));
  } elsif ($kind == $CREDIT && $number == 0) {
    $session->{slots} += $value;
  } elsif (my $connection = $session->{connections}{$number}) {
    $connection->{unsent} .= $_[4];
    $connection->{credit} += $value if $kind == $CREDIT;
    $connection->{got_end} = 1 if $kind == $END;
    $connection->{got_reset} = 1 if $kind == $RESET;
    step_connection($connection, 0, 0);
  }
}

sub receive {
  my ($session) = @_;
  $session->{received} += length $_[1];
  $session->{input} .= $_[1];
  while (length $session->{input} >= 9) {
    my ($kind, $number, $value) = unpack("CNN", $session->{input});
    my $size = $kind == $DATA ? $value : 0;
    return if length $session->{input} < 9 + $size;
    handle($session, $kind, $number, $value, substr($session->{input}, 9, $size));
    substr($session->{input}, 0, 9 + $size, "");
  }
}

sub close_session {
  my ($session) = @_;
  delete $sessions{ $session->{name} };
  my @connections = values %{ $session->{connections} };
  close_connection($_, 1) for @connections;
  close_client($session->{client}) if $session->{client};
}

# Connections.

sub accept_all {
  my ($listener) = @_;
  while (@waiting < $MAX_WAITING) {
    accept(my $sock, $listener->{sock}) or return must_wait() || ($listener->{resting} = now() + 0.1);
    push(@waiting, { sock => $sock, port => $listener->{port}, guarded => $listener->{guarded}, began => now() });
  }
}

sub prepare {
  unblock($_[0]);
  setsockopt($_[0], IPPROTO_TCP, TCP_NODELAY, 1);
}

sub join_session {
  my ($connection, $session, $number) = @_;
  @$connection{qw(session number credit unsent)} = ($session, $number, $MAX_DATA, "");
  $session->{connections}{$number} = $connection;
}

sub connect_next {
  my ($connection) = @_;
  while (my $address = shift @{ $connection->{addresses} }) {
    socket(my $sock, $address->[0], SOCK_STREAM, 0) or next;
    prepare($sock);
    @$connection{qw(sock connecting)} = ($sock, 1);
    return if connect($sock, $address->[1]) || $! == EINPROGRESS;
  }
  fail($connection, $REFUSED);
}

sub reads {
  my ($connection) = @_;
  $connection->{credit} && length $connection->{session}{output} < $MAX_OUTPUT
    && !grep { $connection->{$_} } qw(connecting sent_end got_reset);
}

sub write_some {
  my ($c) = @_;
  if (length $c->{unsent} && !$c->{deaf}) {
    my $count = syswrite($c->{sock}, $c->{unsent});
    return must_wait() if !defined $count && $! != EPIPE;
    $c->{deaf} = !defined $count;
    substr($c->{unsent}, 0, $count, "");
    $c->{delivered} += $count;
  }
  $c->{unsent} = "" if $c->{deaf};
  if ($c->{delivered} >= ($c->{session}{streams} ? 128 << 10 : 1 << 20)) {
    send_frame($c->{session}, $CREDIT, $c->{number}, $c->{delivered});
    $c->{delivered} = 0;
  }
  return 1 if !$c->{got_end} || length $c->{unsent} || $c->{shut} || $c->{deaf};
  $c->{shut} = shutdown($c->{sock}, SHUT_WR);
}

sub read_some {
  my ($c) = @_;
  my $count = sysread($c->{sock}, my $data, min($c->{credit}, $MAX_DATA)) // return must_wait();
  $c->{credit} -= $count;
  $c->{sent_end} = !$count;
  send_frame($c->{session}, $count ? $DATA : $END, $c->{number}, $count, $data);
  1;
}

sub step_connection {
  my ($c, $readable, $writable) = @_;
  if ($c->{connecting}) {
    return if !$writable;
    return connect_next($c) if unpack("i", getsockopt($c->{sock}, SOL_SOCKET, SO_ERROR));
    $c->{connecting} = 0;
  }
  return fail($c, 0) if !write_some($c) || ($readable && reads($c) && !read_some($c));
  return close_connection($c, !$c->{got_end}) if $c->{got_reset} && !length $c->{unsent};
  return close_connection($c, 0) if $c->{sent_end} && $c->{shut};
  fail($c, 0) if $c->{sent_end} && $c->{deaf};
}

sub fail {
  my ($connection, $reason) = @_;
  send_frame($connection->{session}, $RESET, $connection->{number}, $reason);
  close_connection($connection, 1);
}

sub close_connection {
  my ($connection, $abort) = @_;
  delete $connection->{session}{connections}{ $connection->{number} } if $connection->{number};
  my $sock = $connection->{sock} or return;
  setsockopt($sock, SOL_SOCKET, SO_LINGER, pack("ii", 1, 0)) if $abort;
  close $sock;
}

sub assign {
  my ($connection) = @_;
  my @serving = serving($connection->{port});
  my ($user) = delete($connection->{guarded}) ? find_peer($connection->{sock}) : 0;
  if ($user != 0 && $user != $<) {
    send_frame($_, $RESET, 0, $connection->{port}) for grep { length $_->{output} < $MAX_OUTPUT } @serving;
    close_connection($connection, 1);
    return 1;
  }
  $connection->{owner} //= find_owner((find_peer($connection->{sock}))[1]) if @serving > 1;
  my @owners = grep {
    $_->{name} eq $connection->{owner} && ($_->{client} || now() - $_->{seen} < $GRACE_SECONDS)
  } @serving;
  my ($session) = sort { $b->{rank} <=> $a->{rank} || $b->{seen} <=> $a->{seen} }
    grep { $_->{client} && $_->{slots} } @owners ? @owners : @serving;
  if ($session) {
    $session->{slots}--;
    $session->{last_id} = $session->{last_id} % 0xFFFFFFFE + 2;
    send_frame($session, $OPEN, $session->{last_id}, $connection->{port});
    prepare($connection->{sock});
    return join_session($connection, $session, $session->{last_id});
  }
  return 0 if now() - $connection->{began} <= (@serving ? $EXPIRY_SECONDS : $GRACE_SECONDS);
  close_connection($connection, 1);
  1;
}

# Clients. {reply} refers to the text that is still to be written.

sub answer {
  my ($client, $room) = @_;
  my $session = delete $client->{session};
  ${ $client->{reply} } = "ok\n" . substr($session->{output}, 0, $room);
  @$session{qw(client seen)} = (undef, now());
}

sub begin {
  my ($client, $header, $body) = @_;
  my ($mode, $name, $epoch, $rank, $guarded, $offset, $size, $acknowledged, $room, $wait) = split(" ", $header);
  my $streams = $client->{reading} = $mode eq "stream";
  close_session($sessions{$name}) if $sessions{$name} && $sessions{$name}{epoch} < $epoch + ($mode eq "leave");
  $sessions{$name} //= { name => $name, epoch => $epoch, rank => $rank, guarded => $guarded, streams => $streams, output => "" }
    if $streams || $mode eq "first";
  my $session = $sessions{$name};
  return ${ $client->{reply} } = "gone\n" if !$session || $session->{epoch} != $epoch || $offset > $session->{received};
  return ${ $client->{reply} } = "damaged\n" if !$streams && $size != length $body;
  $session->{seen} = now();
  ($session->{output}, $client->{reply}) = ("ok\n", \$session->{output}) if $streams;
  if ($acknowledged > $session->{acknowledged}) {
    substr($session->{output}, 0, $acknowledged - $session->{acknowledged}, "");
    $session->{acknowledged} = $acknowledged;
  }
  receive($session, substr($body, $session->{received} - $offset) // "");
  return ${ $client->{reply} } = "ok\n" . substr($session->{output}, 0, $room) if !$streams && !$wait;
  answer($session->{client}, 0) if $session->{client};
  @$client{qw(session room due)} = ($session, $room, now() + $wait);
  $session->{client} = $client;
}

sub step_client {
  my ($client, $readable, $writable) = @_;
  my $reply = $client->{reply};
  if ($writable) {
    my $count = syswrite($client->{sock}, $$reply) // return must_wait() || close_client($client);
    substr($$reply, 0, $count, "");
    return close_client($client) if !length $$reply && !$client->{reading};
  }
  return if !$readable;
  my $count = sysread($client->{sock}, my $data, 1 << 20) // return must_wait() || close_client($client);
  return $count ? receive($client->{session}, $data) : close_client($client) if $client->{session};
  $client->{request} .= $data;
  return if $count && $client->{request} !~ /^stream.*\n/;
  my ($header, $body) = split(/\n/, $client->{request}, 2);
  defined $body ? begin($client, $header, $body) : close_client($client);
}

sub close_client {
  my ($client) = @_;
  delete $clients{$client};
  close $client->{sock};
  my $session = delete $client->{session} or return;
  $session->{client} = undef;
  close_session($session) if $session->{streams} && $sessions{ $session->{name} } == $session;
}

# The loop.

sub keep_time {
  my $timeout = 1;
  for my $port (keys %listeners) {
    $listeners{$port}{served} = now() if serving($port);
    delete $listeners{$port} if now() - $listeners{$port}{served} > $EXPIRY_SECONDS;
  }
  @waiting = grep { !assign($_) } @waiting;
  @tables = ();
  for my $session (@{ [values %sessions] }) {
    my $client = $session->{client};
    close_session($session) if !$client && now() - $session->{seen} > $EXPIRY_SECONDS;
    next if !$client || $session->{streams};
    $client->{due} = min($client->{due}, now() + $GATHER_SECONDS) if length $session->{output};
    if (now() >= $client->{due} || length $session->{output} >= $client->{room}) {
      answer($client, $client->{room});
    } else {
      $timeout = min($timeout, $client->{due} - now() + 0.01);
    }
  }
  $timeout;
}

sub accept_client {
  accept(my $sock, $_[0]{sock}) or return;
  unblock($sock);
  my $client = { sock => $sock, reading => 1, reply => \my $reply };
  $clients{$client} = $client;
}

sub serve {
  my ($server) = @_;
  my ($inode, $busy, $checked) = ((stat "socket")[1], now(), now());
  while (now() - $busy < 1) {
    my $timeout = keep_time();
    my ($readable, $writable, @parts) = ("", "");
    my $watch = sub {
      my ($step, $part, $reads, $writes) = @_;
      my $fd = fileno $part->{sock};
      vec($readable, $fd, 1) = $reads ? 1 : 0;
      vec($writable, $fd, 1) = $writes ? 1 : 0;
      push(@parts, [$step, $part, $fd]);
    };
    $watch->(\&step_connection, $_, scalar reads($_), $_->{connecting} || length $_->{unsent})
      for map { values %{ $_->{connections} } } values %sessions;
    $watch->(\&accept_all, $_, @waiting < $MAX_WAITING && now() > $_->{resting}) for values %listeners;
    $watch->(\&step_client, $_, $_->{reading}, length ${ $_->{reply} }) for values %clients;
    $watch->(\&accept_client, { sock => $server }, 1);
    next if select($readable, $writable, undef, $timeout) < 0;
    for my $entry (@parts) {
      my ($step, $part, $fd) = @$entry;
      my @ready = (vec($readable, $fd, 1), vec($writable, $fd, 1));
      $step->($part, @ready) if ($ready[0] || $ready[1]) && defined fileno $part->{sock};
    }
    $busy = now() if %sessions || %listeners || %clients;
    next if now() - $checked <= 1;
    $checked = now();
    return if (stat "socket")[1] != $inode;
  }
}

sub start {
  unlink "socket";
  my $server;
  socket($server, AF_UNIX, SOCK_STREAM, 0) && bind($server, pack_sockaddr_un("socket")) && listen($server, 64) or die;
  return if fork // die;
  POSIX::setsid();
  open(STDIN, "<", "/dev/null");
  open($_, ">", "/dev/null") for \*STDOUT, \*STDERR;
  POSIX::close($_) for grep { $_ != fileno $server } 3 .. 255;
  serve($server);
  exit;
}

sub reach {
  socket(my $sock, AF_UNIX, SOCK_STREAM, 0) or die;
  connect($sock, pack_sockaddr_un("socket")) && $sock;
}

sub pass {
  my ($from, $to) = @_;
  my $count = sysread($from, my $data, 1 << 20);
  for (my $at = 0; $at < $count;) {
    $at += syswrite($to, $data, $count, $at) || return 0;
  }
  $count;
}

# Neither the relay nor the host stops reading, so one process can copy both ways.
sub join_relay {
  my $sock = reach();
  return print "gone\n" if !$sock && $ARGV[0] !~ /^(stream|first)$/;
  $sock ||= do { start(); reach() or die };
  syswrite($sock, "@ARGV\n");
  my $sources = "";
  vec($sources, $_, 1) = 1 for 0, fileno $sock;
  while (select(my $ready = $sources, undef, undef, undef) >= 0) {
    return if vec($ready, fileno $sock, 1) && !pass($sock, \*STDOUT);
    next if !vec($ready, 0, 1) || pass(\*STDIN, $sock);
    shutdown($sock, SHUT_WR);
    vec($sources, 0, 1) = 0;
  }
}

join_relay();
