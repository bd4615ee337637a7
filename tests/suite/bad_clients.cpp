// A client that sends garbage, stalls or never reads harms no other, and another user is no client at all.
#include "support/bare_link.hpp"
#include "support/ordinary_user.hpp"
#include "support/suite.hpp"

#include <array>
#include <csignal>
#include <random>

#include <fcntl.h>
#include <sys/mman.h>

namespace {

enum Request : uint8_t {
  add_block = 0,
  find = 2,
  handles = 6,
  sync_blocks = 7,
  census = 10,
  begin = 11,
  end = 12,
  commit = 16,
  cancel = 17,
  await_change = 20,
  keep_awake = 21,
  request_count = 26
};

// How a reply starts: with Ok and its variant, or with Err and its status.
const std::string reply_found = numbers({0, 2}), reply_missing = numbers({0, 3}),
                  reply_cancelled = numbers({0, 13}), reply_version_mismatch = numbers({1, 16});

std::string reply_kind(const BareLink &link) { return link.receive().value_or("").substr(0, 2); }

std::string find_and_hold(const std::string &name, bool waits = false) {
  return frame(numbers({find, 1, 1, name.size()}) + name + numbers({0, waits ? 2U : 0U, 1}));
}

// Holds the export, and gives the notice that ends the hold.
std::string hold_for_commit(const BareLink &link, const std::string &name, bool releases) {
  link.send(find_and_hold(name));
  const std::string reply = link.receive().value_or("");
  REQUIRE(reply.substr(0, 2) == reply_found);
  const auto hold = static_cast<uint8_t>(reply.at(2));
  REQUIRE(hold < 128);
  return frame(numbers({commit, hold, releases ? 1U : 0U, 0, 0}));
}

// The keeper finds all that `send` sends at once, and the connections in the order of their first bytes.
void while_keeper_is_frozen(const std::function<void()> &send) {
  const Pid keeper = the_keeper();
  freeze_process(keeper);
  pause_for(moment);
  send();
  kill(static_cast<pid_t>(keeper), SIGCONT);
}

// Another client, whose keeper is an ordinary user's and has few descriptors and little memory.
class HonestClient {
public:
  HonestClient() {
    become_ordinary_user();
    require_open_files(3 * usual_open_files);
    REQUIRE(wait_for_child(fork_child([] {
              cap_open_files(usual_open_files);
              cap_memory(160 * MiB);
              // In a block that nobody adopts, so that the count of descriptors is certain.
              const Buffer kept = Buffer::allocate(small, place(), writable);
              kept.fill(small);
              kept.publish("kept");
              return 0;
            })) == 0);
    keeper_ = the_keeper();
    ticket_ = put_while_connected();
    descriptors_ = descriptor_count(keeper_);
  }

  // It has lost nothing, blocks can be made and mapped, and a newcomer can join.
  void check_unharmed() const {
    SAME(get(ticket_), small.seeded(2));
    // A writable block is always new.
    const Buffer buffer = Buffer::allocate(small, place(), writable);
    buffer.fill(small);
    SAME(get(buffer.publish(), {}, Options().flags(GPUFERRY_RELEASE)), small);
    const auto newcomer = [] { return difference(get("kept"), small).empty() ? 0 : 1; };
    CHECK(wait_for_child(fork_child(newcomer)) == 0);
    CHECK(the_keeper() == keeper_);
  }

  // Once the bad client has gone. This one reconnects, since its sweeper may have opened a second connection.
  void check_nothing_is_left() const {
    close_space();
    put_while_connected();
    EVENTUALLY(descriptor_count(keeper_) <= descriptors_);
    CHECK(the_keeper() == keeper_);
  }

private:
  static std::string put_while_connected() {
    return put(small.seeded(2), Options().lifetime(GPUFERRY_LIFETIME_PROCESS));
  }

  Pid keeper_ = 0;
  std::string ticket_;
  size_t descriptors_ = 0;
};

std::string many_keys(size_t count, const std::string &key) {
  std::string body = numbers({find, count});
  for (size_t index = 0; index < count; ++index)
    body += key;
  return frame(body + numbers({0, 0, 0}));
}

} // namespace

PROMISE(client_that_sends_garbage_harms_no_other, "host") {
  const HonestClient bystander;
  std::mt19937 random(3);
  const auto noise = [&](unsigned limit) {
    std::string bytes(random() % 40, 0);
    for (char &byte : bytes)
      byte = static_cast<char>(random() % limit);
    return bytes;
  };
  for (uint64_t member = 1; member <= 1500; ++member) {
    const BareLink link = member % 4 == 0 ? BareLink() : BareLink::joined(member);
    // Small numbers often decode. A release could name the bystander's export, and a stager is no garbage.
    const auto request = static_cast<uint8_t>(random() % request_count);
    const bool is_framed = member % 3 != 0 && request != 4 && request != 9;
    link.send(is_framed ? frame(varint(request) + noise(member % 2 == 0 ? 3 : 256)) : noise(256));
    link.stop_sending();
    REQUIRE(link.is_dropped());
  }
  bystander.check_unharmed();
  bystander.check_nothing_is_left();
}

PROMISE(message_that_would_fill_the_keepers_memory_is_refused, "host") {
  const HonestClient bystander;
  const BareLink stranger;
  stranger.send(header(MiB));
  CHECK(stranger.is_dropped());
  const BareLink boaster = BareLink::joined(1);
  boaster.send(header(60 * MiB));
  CHECK(boaster.is_dropped());
  // Each byte or two would become an element of a list.
  for (const std::string &start : {numbers({find, 12 * MiB}), numbers({sync_blocks, 24 * MiB})}) {
    const BareLink link = BareLink::joined(2);
    link.send(frame(start + std::string(24 * MiB, 0)));
    CHECK(link.is_dropped());
  }
  bystander.check_unharmed();

  const std::string longest(255, 'n'); // the largest request of all is no fault
  put(small, {}, longest);
  MUST(gpuferry_describe_reduce(space(), GPUFERRY_SUM, Keys(Words(100000, longest)), 100000, nullptr,
                                nullptr));
}

PROMISE(client_that_stalls_harms_no_other, "host") {
  const HonestClient bystander;
  std::vector<BareLink> links;
  for (uint64_t member = 1; member <= 20; ++member) {
    links.push_back(BareLink::joined(member));
    links.back().send(frame(numbers({census})).substr(0, member % 5));
  }
  // More than the keeper has descriptors, and none finishes its greeting.
  for (size_t count = 0; count < usual_open_files + 100; ++count)
    links.emplace_back().send(hello(99).substr(0, count % 6));
  bystander.check_unharmed();

  links[0].send(frame(numbers({census})).substr(1)); // a slow client is still served
  CHECK(links[0].succeeds());
  links.clear();
  bystander.check_nothing_is_left();
}

PROMISE(descriptors_that_nobody_asked_for_are_not_kept, "host") {
  const HonestClient bystander;
  std::vector<BareLink> links;
  for (uint64_t member = 1; member <= 8; ++member) {
    links.push_back(member % 2 == 0 ? BareLink() : BareLink::joined(member));
    links.back().send("\1", STDIN_FILENO, 250);
    REQUIRE(links.back().is_dropped());
  }
  bystander.check_unharmed();
  bystander.check_nothing_is_left();
}

PROMISE(client_that_never_reads_harms_no_other, "host") {
  const HonestClient bystander;
  {
    // The answer is far larger than a socket holds.
    const BareLink link = BareLink::joined(1);
    link.send(many_keys(100000, numbers({1, 4}) + "kept"));
    REQUIRE(link.has_answer());
    bystander.check_unharmed();

    // Descriptors that wait in a socket count against all of the user's processes.
    const BareLink hoarder = BareLink::joined(2);
    const int block = memfd_create("block", MFD_CLOEXEC);
    hoarder.send(frame(numbers({add_block, 7, 64 * KiB, 0})), block, 1);
    close(block);
    REQUIRE(hoarder.succeeds());
    for (int count = 0; count < 40 && !hoarder.is_dropped(Milliseconds(10)); ++count)
      hoarder.send(frame(numbers({handles, 32}) + std::string(32, 7)));
    bystander.check_unharmed();
  }
  bystander.check_nothing_is_left();
}

// The end of an addition has no answer, so nothing else would hold such a client back.
PROMISE(client_that_floods_the_keeper_is_dropped, "host") {
  const HonestClient bystander;
  const BareLink link = BareLink::joined(1);
  std::string flood;
  for (int count = 0; count < 1000; ++count)
    flood += frame(numbers({end, 1, 0, 1}));
  link.send(flood);
  CHECK(link.is_dropped());
  bystander.check_unharmed();
}

PROMISE(client_that_floods_the_keeper_with_notices_is_dropped, "host") {
  const HonestClient bystander;
  const auto floods = [](const BareLink &link, const std::string &notice) {
    std::string flood;
    for (int count = 0; count < 1000; ++count)
      flood += notice;
    link.send(flood);
    return link.is_dropped();
  };
  const BareLink reader = BareLink::joined(1), waiter = BareLink::joined(2), idler = BareLink::joined(3);
  CHECK(floods(reader, hold_for_commit(reader, "kept", false)));
  waiter.send(find_and_hold("absent", true));
  CHECK(floods(waiter, frame(numbers({cancel}))));
  const BareLink nagger = BareLink::joined(4);
  nagger.send(find_and_hold("absent", true) + frame(numbers({keep_awake})));
  CHECK_FALSE(nagger.is_dropped(moment));
  CHECK(floods(nagger, frame(numbers({keep_awake}))));
  idler.send(frame(numbers({cancel}))); // it follows no request
  CHECK(idler.is_dropped());
  bystander.check_unharmed();
}

PROMISE(request_of_a_later_version_is_refused_and_the_connection_goes_on, "host") {
  const HonestClient bystander;
  {
    const BareLink link = BareLink::joined(1);
    for (const uint64_t variant : {uint64_t{120}, uint64_t{300}}) {
      std::array<int, 2> ends{};
      REQUIRE(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0);
      link.send(frame(varint(variant) + "anything"), ends[1], 1);
      close(ends[1]);
      const std::string reply = link.receive().value_or("");
      CHECK(reply.substr(0, 2) == reply_version_mismatch);
      CHECK(mentions(reply, "restart the keeper"));
      char byte = 0;
      CHECK(read(ends[0], &byte, 1) == 0); // nobody has the other end
      close(ends[0]);
    }
    link.send(frame(numbers({census})));
    CHECK(link.succeeds());
    link.send(frame(numbers({commit}))); // known, but cut short
    CHECK(link.is_dropped());
  }
  bystander.check_unharmed();
  bystander.check_nothing_is_left();
}

PROMISE(cancel_acts_only_on_a_request_that_still_waits, "host") {
  put(small, {}, "kept");
  const BareLink link = BareLink::joined(1);
  const std::string cancellation = frame(numbers({cancel}));
  link.send(find_and_hold("absent", true) + cancellation);
  CHECK(reply_kind(link) == reply_cancelled);
  link.send(find_and_hold("kept", true) + cancellation);
  CHECK(reply_kind(link) == reply_found);

  link.send(frame(numbers({await_change})));
  pause_for(moment);
  link.send(cancellation);
  CHECK(reply_kind(link) == reply_cancelled);

  link.send(many_keys(100000, numbers({1, 4}) + "kept")); // the answer is far larger than a socket holds
  REQUIRE(link.has_answer());
  link.send(cancellation);
  pause_for(moment);
  CHECK(reply_kind(link) == reply_found);

  link.send(find_and_hold("absent"));
  CHECK(reply_kind(link) == reply_missing);
  link.send(cancellation + frame(numbers({sync_blocks, 0, 0})));
  CHECK(link.succeeds());
}

PROMISE(notice_takes_effect_before_any_later_request, "host") {
  require_open_files(usual_open_files);
  for (const char *name : {"a", "b", "c"})
    put(small, {}, name);
  const BareLink asker = BareLink::joined(1), reader = BareLink::joined(2);

  // The asker's connection is ready first, and more than two polls' worth lie between it and the reader's.
  std::vector<BareLink> crowd;
  crowd.reserve(600);
  for (int count = 0; count < 600; ++count)
    crowd.push_back(BareLink::joined(3));
  const std::string notice = hold_for_commit(reader, "a", true), request = find_and_hold("a");
  while_keeper_is_frozen([&] {
    asker.send(request.substr(0, 1));
    for (const BareLink &link : crowd)
      link.send("\1");
    reader.send(notice);
    asker.send(request.substr(1));
  });
  CHECK(reply_kind(asker) == reply_missing);

  reader.send(hold_for_commit(reader, "b", true) + find_and_hold("b"));
  CHECK(reply_kind(reader) == reply_missing);

  std::optional<BareLink> dying = BareLink::joined(4);
  const std::string last_words = hold_for_commit(*dying, "c", true);
  while_keeper_is_frozen([&] {
    dying->send(last_words);
    dying.reset();
    asker.send(find_and_hold("c"));
  });
  CHECK(reply_kind(asker) == reply_missing);
}

PROMISE(keeper_sleeps_while_its_clients_wait_or_do_not_read, "host") {
  put(small, {}, "kept");
  const BareLink waiter = BareLink::joined(1), sweeper = BareLink::joined(2), deaf = BareLink::joined(3);
  close_space();
  waiter.send(find_and_hold("absent", true));
  sweeper.send(frame(numbers({await_change})));
  deaf.send(many_keys(100000, numbers({1, 4}) + "kept"));
  REQUIRE(deaf.has_answer());

  // Its time on a processor, in nanoseconds, and how often it got one.
  const std::string path = "/proc/" + std::to_string(the_keeper()) + "/schedstat";
  if (access(path.c_str(), R_OK) != 0)
    skip("the system keeps no scheduler statistics");
  const auto sleeps = [&] {
    const std::string before = read_file(path);
    pause_for(Milliseconds(600));
    return read_file(path) == before;
  };
  EVENTUALLY(sleeps());
  waiter.send(frame(numbers({cancel})));
  CHECK(reply_kind(waiter) == reply_cancelled);
}

// The system hands both over at once, with the second's descriptor.
PROMISE(block_right_behind_the_end_of_an_addition_keeps_its_descriptor, "host") {
  constexpr uint64_t untouched = 2;
  gpuferry_ticket ticket{};
  MUST(gpuferry_new_total(space(), nullptr, GPUFERRY_SUM, nullptr, &ticket));
  const std::string body = std::string(ticket.text, std::strrchr(ticket.text, ':')); // less its checksum
  const uint64_t total = std::stoull(body.substr(body.rfind(':') + 1));
  const BareLink link = BareLink::joined(1);
  link.send(frame(numbers({begin, total, 1, 0, 1, 5, 0, 0})));
  REQUIRE(link.succeeds());

  while_keeper_is_frozen([&] {
    link.send(frame(numbers({end, total, 0, untouched})));
    link.send(frame(numbers({add_block, 7, 64 * KiB, 0})), STDERR_FILENO, 1);
  });
  CHECK(link.succeeds());
}

PROMISE(keeper_refuses_another_user, "host") {
  if (geteuid() != 0)
    skip("only root can be two users");
  prepare_for_nobody();
  const std::string ticket = put(small, Options().lifetime(GPUFERRY_LIFETIME_PROCESS), "mine");
  const KeeperAddress mine;
  CHECK(BareLink::joined(1).send(frame(numbers({census})))); // so the address and the greeting are right
  const Pid other = fork_child([&] {
    become_user(nobody);
    const BareLink link(mine);
    link.send(hello(2));
    // The same name is another space for another user.
    const bool is_apart = status_of("mine") == GPUFERRY_NOT_FOUND && status_of(ticket) == GPUFERRY_NOT_FOUND;
    return !link.receive() && is_apart ? 0 : 1;
  });
  CHECK(wait_for_child(other) == 0);
  SAME(get(ticket), small);
}

PROMISE(client_refuses_a_keeper_of_another_user, "host") {
  if (geteuid() != 0)
    skip("only root can be two users");
  prepare_for_nobody();
  const KeeperAddress theirs(nobody);
  const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  REQUIRE((bind(listener, theirs.get(), theirs.size()) == 0 && listen(listener, 8) == 0));
  const Pid other = fork_child([] {
    become_user(nobody);
    gpuferry_space *opened = nullptr;
    return gpuferry_open(nullptr, &opened) == GPUFERRY_DENIED &&
                   mentions(gpuferry_last_error(), "another user")
               ? 0
               : 1;
  });
  REQUIRE(wait_for_child(other) == 0);
  CHECK_FALSE(BareLink(accept(listener, nullptr, nullptr)).receive()); // it said nothing
  close(listener);
}
