// How ranks meet on one channel to work in each other's buffers, and how they part. Each port's
// lane, or group of lanes, has its own meeting, and the whole wave calls every method.
#pragma once

#include "fences.h"
#include "waiting.h"

namespace wccl {

enum class Answer {
  /// Every peer has offered its buffers.
  Offered,
  /// Some peer has sent data instead.
  Declined,
  None,
};

template <Waiting How> class Meeting {
  static constexpr bool kIsBrief = Waiter<How>::kIsBrief;

  const Work& work;
  const Waiter<How> waiter;
  const Link& link;
  const bool is_peer;
  const Fifo fifo;

  WCCL_DEVICE u32 flag() const { return flag_of(call().sequence); }
  WCCL_DEVICE u32 done() const { return u32(counts) + 1; }

  /// A word that the peer has written in the channel's control block.
  WCCL_DEVICE u32 told(u32 offset) const {
    return is_peer ? load_shared<u32>(link.inbox + fifo.control() + offset) : 0;
  }
  template <class T> WCCL_DEVICE void tell(u32 offset, T word) const {
    if (is_peer && waiter.place == 0) store_shared(link.outbox + fifo.control() + offset, word);
  }

public:
  /// The first word of the `own_track`.
  const u64 counts;

  WCCL_DEVICE Meeting(const Work& work, Waiter<How> waiter, const Link& link, bool is_peer,
                      Fifo fifo, u64 counts)
      : work(work), waiter(waiter), link(link), is_peer(is_peer), fifo(fifo), counts(counts) {}

  WCCL_DEVICE Signature call() const {
    return {u32(counts >> 32), work.task.kind, work.task.count};
  }

  /// The step in which the peer would send its data.
  WCCL_DEVICE u32 declining_step() const {
    const u64 received = link.tracks + fifo.track() + sizeof(Track);
    return kIsBrief || is_peer ? FIRST_STEP + waiter.template fetch<u32>(received) : 0;
  }

  WCCL_DEVICE void offer(Offer buffers) const {
    if (!is_peer) return;
    Notice<4, kIsBrief>(waiter.place)
        .post(link.outbox + fifo.control() + OFFER_OFFSET, flag(), call(), 0, buffers.input,
              buffers.output);
  }

  /// Left there, an offer would come true again when the sequence number wraps.
  WCCL_DEVICE void withdraw() const { tell(OFFER_OFFSET, u64(0)); }

  /// Leaves the peer's buffers in `theirs`. Once a peer has quit, the call cannot end: `let_go` is
  /// to withdraw all offers, and the wait is then for that peer alone.
  template <class LetGo>
  WCCL_DEVICE Answer await_offers(u32 declining_step, Offer& theirs, LetGo let_go) const {
    Notice<4, kIsBrief> notice(waiter.place);
    bool declined = false;
    const Waited waited = waiter.until(call(), [&]() WCCL_INLINED {
      const bool has_quit = !kIsBrief && told(QUIT_OFFSET) != 0;
      Obstacle obstacle;
      bool has_sent = false;
      if (is_peer) {
        notice.fetch(link.inbox + fifo.control() + OFFER_OFFSET);
        const Pair header = load_shared<Pair>(link.inbox + fifo.header(declining_step));
        obstacle = notice.check(flag(), call());
        has_sent = has_flag(header, flag_of(declining_step));
      }
      if (!kIsBrief && __builtin_expect(any(has_quit), 0)) {
        let_go();
        if (!(obstacle.state() & REPORT_MISMATCH)) obstacle = {.late = has_quit};
      }
      declined = any(has_sent);
      if (declined) obstacle.late = obstacle.wrong = 0;
      return obstacle;
    });
    if (is_peer && notice.holds(2)) theirs.input = notice.word(2);
    if (is_peer && notice.holds(3)) theirs.output = notice.word(3);
    return waited != Waited::Ready ? Answer::None : declined ? Answer::Declined : Answer::Offered;
  }

  /// Whether what was just read of the peers' buffers counts. If not, it waits for the failure.
  WCCL_DEVICE bool still_stands() const {
    acquire();
    const auto look = [&]() WCCL_INLINED { return Obstacle{.late = told(QUIT_OFFSET)}; };
    return waiter.until(call(), look) == Waited::Ready;
  }

  /// Tells the peer that this worker is done with its buffers.
  WCCL_DEVICE void post_done() const { tell(DONE_OFFSET, u64(done())); }
  WCCL_DEVICE bool is_peer_done() const { return !is_peer || told(DONE_OFFSET) == done(); }

  /// Waits until the peers are done too, and counts the call. An acquire has to follow.
  WCCL_DEVICE bool part() const {
    const auto look = [&]() WCCL_INLINED { return Obstacle{.late = !is_peer_done()}; };
    if (waiter.until(call(), look) != Waited::Ready) return false;
    withdraw();
    if (lane_id() == 0) store(own_track(work, fifo), join(done(), call().sequence + 1));
    return true;
  }

  /// Gives the call up. A slow peer may yet read the ones as input, and must not find that this
  /// rank is done.
  WCCL_DEVICE void quit(bool has_moved) const {
    withdraw();
    if (has_moved) tell(DONE_OFFSET, u64(done() - 1));
    release();
    tell(QUIT_OFFSET, QUIT_WAITING);
  }

  /// After `quit`, waits for the peers that have offered and are not done. They may be dead or
  /// stopped, so it does not wait past the deadline.
  WCCL_DEVICE void await_guests(u64 deadline) const {
    bool is_done, offers;
    WCCL_ROLLED
    do {
      pause();
      offers = told(OFFER_OFFSET + 4) == flag();
      is_done = is_peer_done();
    } while (any(offers && !is_done && i64(clock_ticks() - deadline) < 0));
    if (!is_done) tell(QUIT_OFFSET, QUIT_LEFT);
  }

  /// Whether the peer has quit this call, and did not wait for this worker to end.
  WCCL_DEVICE bool has_peer_left() const {
    const bool left = told(QUIT_OFFSET) == QUIT_LEFT;
    acquire();
    // A peer that has finished this call has left a later one.
    const bool finished = is_peer_done();
    return left && !finished;
  }
};

} // namespace wccl
