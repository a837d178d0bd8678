// Values that a rank leaves in its input, for its peers to read from there.
#pragma once

#include "../collectives/exchange.h"
#include "rows.h"

namespace wccl {

using RoutedExchange = Exchange<Waiting::Patient, true>;

/// A job's loans from and to the lane's peer. Every method is for the whole wave.
class Loans {
  bool has_lent = false, has_borrowed = false;

  WCCL_DEVICE static bool is_recalled(const RoutedExchange& exchange, Signature call) {
    return exchange.told(RECALL_OFFSET) == flag_of(call.sequence);
  }

public:
  /// In the step that has begun, unless it picks no rows.
  WCCL_DEVICE void lend(const RoutedExchange& exchange, Loan loan) {
    if (loan.picks == 0) return;
    const End slot = exchange.outgoing(0);
    store_line(slot.address, slot.flag, loan.address);
    store_line(slot.address + 16, slot.flag, loan.picks);
    has_lent = true;
  }

  /// Waits for the header in each lane that `reads`, and for any loan that comes with it. False
  /// after a failure.
  WCCL_DEVICE bool receive(RoutedExchange& exchange, Signature call, bool reads, Loan& loan) {
    const End slot = exchange.incoming(0);
    Pair lines[2] = {};
    bool recalled = false;
    const auto fetch = [&]() WCCL_INLINED {
      if (!reads) return;
      lines[0] = load_shared<Pair>(slot.address), lines[1] = load_shared<Pair>(slot.address + 16);
      recalled = is_recalled(exchange, call);
    };
    const auto is_lent = [&]() WCCL_INLINED { return exchange.their_scalar & DOCKET_LENT; };
    const auto lacking = [&]() WCCL_INLINED {
      return is_lent() ? flag_errors(lines[0], slot.flag) | flag_errors(lines[1], slot.flag) : 0;
    };
    if (!exchange.receive(call, fetch, lacking)) return false;
    if (is_lent()) loan = {data_of(lines[0]), u32(lines[1].first)}, has_borrowed = true;
    // The memory may have been freed since.
    return __builtin_expect(!any(recalled && has_borrowed), 1) || settle(exchange, call);
  }

  /// Waits until the peers have read what they were lent. What this job has read counts only if it
  /// was not recalled meanwhile, or else the wait is for that peer's failure.
  WCCL_DEVICE bool settle(RoutedExchange& exchange, Signature call) const {
    if (!any(has_lent || has_borrowed)) return true;
    acquire();
    return exchange.until(call, [&]() WCCL_INLINED {
      const bool unread = has_lent && exchange.is_unread();
      const bool recalled = has_borrowed && is_recalled(exchange, call);
      return Obstacle{.late = recalled, .full = !any(recalled) && unread};
    });
  }

  /// For a job that has failed. It waits for the peers that have come and may be reading, but no
  /// longer than half a second, since they may be dead or stopped.
  WCCL_DEVICE void recall(RoutedExchange& exchange, Signature call, Watch& watch, bool is_peer,
                          bool have_come) const {
    if (is_peer) exchange.tell(RECALL_OFFSET, flag_of(call.sequence));
    watch.raise();
    // A peer that has just seen the loan did not wait for its own header to land.
    watch.settle();
    const u64 deadline = clock_ticks() + kMostTicksPerSecond / 2;
    const auto may_read = [&]() WCCL_INLINED {
      return has_lent && (have_come || exchange.has_header()) && exchange.is_unread() &&
             !is_recalled(exchange, call);
    };
    WCCL_ROLLED
    while (any(may_read() && i64(clock_ticks() - deadline) < 0)) pause();
  }
};

} // namespace wccl
