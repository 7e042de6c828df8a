#pragma once

#include <keen/device/card.h>

#include <deque>

namespace keen::detail {

/// A queue's Alarm. Where kernels reach the host's memory they write the one that the host watches.
/// Elsewhere they write one in the card's, which is fetched whenever someone is to wait for them.
class QueueAlarm {
 public:
  /// The card must have been entered.
  QueueAlarm(Gpu& gpu, void* stream);

  Alarm& on_host() const { return *on_host_; }
  void* on_device() const { return on_device_; }
  bool is_fetched() const { return is_fetched_; }

  bool is_among(std::span<const hardware::Argument> arguments) const;
  /// For a launch that may raise it, once that is enqueued and before it has a ticket.
  void arm() { is_armed_ = true; }
  /// Enqueues a copy, if a kernel may have raised it since the last. That is done by `ticket`.
  void fetch(Ticket ticket);
  /// Shows the host what has been fetched up to `ticket`, which has finished.
  void deliver(Ticket ticket);

 private:
  struct Fetch {
    Ticket ticket;
    /// In pinned memory, since a copy to any other might block.
    Alarm* alarm;
    /// It was enqueued before a clearing, and so repeats what has been delivered.
    bool is_stale = false;
  };

  void clear();

  Alarm* new_pinned() const;

  Gpu& gpu_;
  hardware::Card& card_;
  void* stream_;
  Alarm* on_host_;
  void* on_device_ = nullptr;
  bool is_fetched_ = false;
  Alarm* silent_ = nullptr;
  std::atomic<bool> is_armed_{false};
  std::mutex mutex_;
  std::deque<Fetch> fetches_;
  std::vector<Alarm*> spare_;
};

}  // namespace keen::detail
